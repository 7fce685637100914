# The scheduler's dashboard and gauges. The page's scripts are served as one, in the order of their names.
berth_module(scheduler/web COLD USES scheduler PRIVATE PkgConfig::httplib OpenSSL::SSL)
target_link_libraries(berth_tools_cli PUBLIC berth_scheduler_web)
foreach(kind html css js)
  berth_embed(berth_scheduler_web page_${kind}.inc src/scheduler/web/page/*.${kind})
endforeach()
