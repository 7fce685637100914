#pragma once

#include <optional>
#include <vector>

#include "core/engine/actions/context.h"
#include "core/engine/namespace_view.h"
#include "core/engine/overview.h"

// Reads the views off settled state. Nothing that bears on a decision changes.
namespace berth::core {

Overview OverviewOf(Context& context);
// Its queues and waits alone.
Overview LinesOf(Context& context);
NamespaceView NamespaceViewOf(Context& context, const std::string& ns);
Quote QuoteFor(Context& context, const Proposal& proposal);
std::vector<QueueView> QueueViewsOf(Context& context);

// Nothing unless the gang waits.
std::optional<WaitView> WaitOf(Context& context, const GangInfo& gang);
std::optional<Diagnosis> DiagnosisOf(Context& context, GangInfo& gang);

}  // namespace berth::core
