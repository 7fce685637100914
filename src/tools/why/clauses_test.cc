#include "tools/why/clauses.h"

#include <gmock/gmock.h>

#include "tools/why/scrub.h"
#include "tools/why/target.h"

namespace berth::inspect {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Clauses, SplitOnlyAtAnOutermostConjunction) {
  EXPECT_THAT(ClausesOf("a && (b && c || d) && e.?f.hasValue()"), ElementsAre("a", "(b && c || d)", "e.?f.hasValue()"));
  EXPECT_THAT(ClausesOf(R"(a == "x\"&&" && b == r'\' && c)"), ElementsAre(R"(a == "x\"&&")", R"(b == r'\')", "c"));
  EXPECT_THAT(ClausesOf("a // b && c\n && d"), ElementsAre("a // b && c", "d"));
  for (const char* whole : {"a && b || c", "a && b ? c : d", "'never closed &&", ""}) {
    EXPECT_THAT(ClausesOf(whole), ElementsAre(whole));
  }
}

TEST(Target, TakesKubectlsSpellings) {
  for (const char* text : {"pod/x", "po/x", "Pods/x"}) EXPECT_EQ(ParseTarget(text, "ns").value().kind, "pod") << text;
  for (const char* text : {"job/x", "jobs.batch.volcano.sh/x", "vcjob/x", "sts/x", "pg/x"}) {
    EXPECT_EQ(ParseTarget(text, "ns").value().kind, "job") << text;
  }
  EXPECT_EQ(ParseTarget("x", "ns").value().Describe(), "pod or job ns/x");
  for (const char* text : {"", "pod/", "team/x", "pod/team/x"}) EXPECT_FALSE(ParseTarget(text, "ns")) << text;
}

TEST(Scrub, DropsFieldsButNotTheUsersKeysOfTheSameName) {
  const std::string pod = Scrubbed({"v1", "Pod"}, R"({
    "metadata": {"labels": {"data": "kept-1"}, "annotations": {"a.example/b": "SECRET", "volcano.sh/x": "kept-2"}},
    "spec": {"nodeSelector": {"options": "kept-3"}, "containers": [{"name": "kept-4", "args": ["SECRET"]}],
             "volumes": [{"csi": {"volumeAttributes": {"key": "SECRET"}}}]},
    "status": {"containerStatuses": [{"state": {"terminated": {"message": "SECRET"}}}]}})");
  EXPECT_THAT(pod, Not(HasSubstr("SECRET")));
  for (const char* kept : {"kept-1", "kept-2", "kept-3", "kept-4"}) EXPECT_THAT(pod, HasSubstr(kept));
}

}  // namespace
}  // namespace berth::inspect
