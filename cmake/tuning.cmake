# PerformanceProfiles: what they mean, how a node takes one, and their roll-out.
berth_module(model/tuning COLD USES k8s/api model/machine)
berth_module(agent/tuning COLD USES agent/node model/tuning)
berth_module(controllers/profiles COLD USES controllers/settings k8s/runtime model/tuning model/workload)
target_link_libraries(berth_agent PUBLIC berth_agent_tuning)
target_link_libraries(berth_tools_cli PUBLIC berth_agent_tuning)
target_link_libraries(berth_scheduler PUBLIC berth_controllers_profiles)

# `berth tune` needs these files alone, and must not get gRPC with the rest of their batch.
set_source_files_properties(src/agent/node/commands.cc src/agent/node/containerd.cc src/agent/node/host.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
