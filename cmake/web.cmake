# The scheduler's dashboard and gauges. The page's scripts are served as one, in the order of their names.
berth_module(web COLD USES scheduler PRIVATE PkgConfig::httplib OpenSSL::SSL)
target_link_libraries(berth_cli PUBLIC berth_web)
foreach(kind html css js)
  berth_embed(berth_web page_${kind}.inc src/web/page/*.${kind})
endforeach()
