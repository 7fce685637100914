#include "model/workload/privacy.h"

#include <gtest/gtest.h>

namespace berth::workload {
namespace {

TEST(Privacy, NamesOnlyTheNamespacesOwnJobs) {
  EXPECT_EQ(ForNamespace(R"(evicted for job ml/big of queue "secret", as queue "own" borrowed)", "m"),
            R"(evicted for a job of another namespace, as queue "own" borrowed)");
  EXPECT_EQ(ForNamespace("(1 node: reserved for job ml/a; 2 nodes: reserved for job hr/b)", "ml"),
            "(1 node: reserved for job ml/a; 2 nodes: reserved for a job of another namespace)");
  for (const char* same : {"", "job ", "this job needs 8 nvidia.com/gpu"}) EXPECT_EQ(ForNamespace(same, "ml"), same);
  EXPECT_EQ(ForNamespace(R"(job a/b of queue "cut)", "ml"), "a job of another namespace");
}

TEST(Privacy, NamesOnlyTheNamespacesOwnClaims) {
  EXPECT_EQ(ForNamespace("ResourceClaim ml/a was given device d/n/0, which ResourceClaim hr/b has too", "ml"),
            "ResourceClaim ml/a was given device d/n/0, which a ResourceClaim of another namespace has too");
}

}  // namespace
}  // namespace berth::workload
