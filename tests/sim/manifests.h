#pragma once

#include <string>
#include <string_view>

#include "sim/plan.h"

// The objects that a plan calls for, without their names.
namespace berth::sim {

Json NodeManifest(const Amounts& offers);
// Its devices are "gpu-`first`" and the rest of the node's.
Json SliceManifest(const std::string& node, const Amounts& offers, int first, bool binding_conditions);
Json DeviceClassManifest();
Json ClaimManifest(int count);
Json ClaimTemplateManifest(int count);
Json QueueManifest(const QueuePlan& queue);
Json RivalNamespaceManifest();

Json PodManifest(const Work& work);
Json PodGroupManifest(const Work& work);
Json VolcanoJobManifest(const Work& work);
Json SuspendedJobManifest(const Work& work);
Json BudgetManifest(const Work& work);
Json CommandManifest(const Work& work, std::string_view action);

void SetOwner(Json& object, std::string_view api_version, std::string_view kind, const Json& owner);

}  // namespace berth::sim
