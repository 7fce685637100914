# What `cmake --install` and the Debian package hold. The image has only the component "programs".
include(GNUInstallDirs)

install(TARGETS berth berth-agent COMPONENT programs)
install(PROGRAMS $<TARGET_FILE_DIR:berth>/kubectl-berth TYPE BIN COMPONENT programs)

# The same layout as in a checkout, so that the manual's links and commands hold.
set(berth_data ${CMAKE_INSTALL_DATADIR}/berth)
install(DIRECTORY deploy docs examples DESTINATION ${berth_data} USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(FILES CONTRIBUTING.md LICENSE README.md DESTINATION ${berth_data})
install(FILES LICENSE TYPE DOC RENAME copyright)

# Each script asks its program what could come next, so it holds no list of commands.
foreach(program berth berth-agent)
  set(script ${CMAKE_BINARY_DIR}/completions/${program})
  add_custom_command(TARGET ${program} POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_BINARY_DIR}/completions
                     COMMAND ${program} completion bash > ${script})
  install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()
