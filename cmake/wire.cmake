# berth_agent_wire: the kubelet's messages, from src/agent/wire/*.proto. Include "NAME.pb.h" in source files only.
#
# The code is generated while configuring, so that clang-tidy finds the headers without a build. They count as system
# headers, and the sources stay out of the compilation database, so that it checks neither.
find_program(PROTOC protoc REQUIRED)
file(GLOB wire_protos CONFIGURE_DEPENDS src/agent/wire/*.proto)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${wire_protos})

set(wire_fresh ${CMAKE_BINARY_DIR}/wire/fresh)
file(REMOVE_RECURSE ${wire_fresh})
file(MAKE_DIRECTORY ${wire_fresh})
execute_process(COMMAND ${PROTOC} --proto_path=${PROJECT_SOURCE_DIR}/src/agent/wire --cpp_out=${wire_fresh} ${wire_protos}
                COMMAND_ERROR_IS_FATAL ANY)
file(GLOB wire_files RELATIVE ${wire_fresh} ${wire_fresh}/*)
foreach(file IN LISTS wire_files)
  file(COPY_FILE ${wire_fresh}/${file} ${CMAKE_BINARY_DIR}/wire/${file} ONLY_IF_DIFFERENT)
endforeach()
list(FILTER wire_files INCLUDE REGEX "\\.cc$")
list(TRANSFORM wire_files PREPEND ${CMAKE_BINARY_DIR}/wire/)

add_library(berth_agent_wire STATIC EXCLUDE_FROM_ALL ${wire_files})
target_include_directories(berth_agent_wire SYSTEM PUBLIC ${CMAKE_BINARY_DIR}/wire)
target_compile_options(berth_agent_wire PRIVATE -O0 -w)
target_link_libraries(berth_agent_wire PUBLIC protobuf)
set_target_properties(berth_agent_wire PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
