#pragma once

#include "k8s/runtime/authorizer.h"
#include "k8s/runtime/http_server.h"
#include "scheduler/web/explainer.h"
#include "scheduler/web/monitor.h"

namespace berth::web {

// Adds the page and its data. With an `authorizer`, each request for data must pass it. Without, every request must be
// addressed to a loopback host, which keeps out web pages that point a name of their own at 127.0.0.1. The others must
// outlive the server.
void AddDashboard(live::HttpServer& server, Monitor& monitor, Explainer& explainer, live::Authorizer* authorizer);

}  // namespace berth::web
