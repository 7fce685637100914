# What `cmake --install` and the Debian package hold. The image has only the component "programs".
include(GNUInstallDirs)

install(TARGETS berth berth-agent COMPONENT programs)
install(PROGRAMS $<TARGET_FILE_DIR:berth>/kubectl-berth TYPE BIN COMPONENT programs)

# The same layout as in a checkout, so that the manual's links and commands hold.
set(berth_data ${CMAKE_INSTALL_DATADIR}/berth)
install(DIRECTORY deploy docs examples DESTINATION ${berth_data} USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(FILES README.md DESTINATION ${berth_data})
install(FILES scripts/volcano-defaults.jq DESTINATION ${berth_data}/scripts)
install(FILES LICENSE TYPE DOC RENAME copyright)
