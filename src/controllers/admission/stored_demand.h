#pragma once

#include <cstdint>

#include "controllers/admission/documents.h"
#include "controllers/stored_pod/previewer.h"

// An applicant is admitted by the pods that the API server would store, and not by its templates.
namespace berth::admission {

// Changes with the templates, and with the LimitRanges and RuntimeClasses that apply to them.
uint64_t StoredDigest(const stored_pod::Previewer& previewer, const Applicant& applicant, const Demand& demand);

// Fails if the applicant waits and its pods would be refused, so that nothing is evicted for it.
live::Task<Result<Demand>> AsStored(stored_pod::Previewer* previewer, const Applicant* applicant, Demand demand);

}  // namespace berth::admission
