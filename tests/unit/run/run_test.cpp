#include "run/run.hpp"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>

#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

Verdict correct_in(double us) { return {.status = Status::kCorrect, .time_us = us}; }

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

class RunFolder : public testing::Test {
 protected:
  void SetUp() override {
    write_file(op, "op");
    run = hawkeye::Run::create(folder, {.op = {.path = op}});
    run->append(Opened{.machine = {.architecture = {.target = "cpu"}}});
    run->add_candidate(
        {.origin = "library", .name = "a.cpp", .verdict = correct_in(9), .improved = true}, "one");
    run->append(Briefed{.id = 1, .opening = "task", .draft = {"one", 1}});
    const Message reply{.role = Role::kAssistant,
                        .calls = {{"a", "edit_kernel"}, {"b", "evaluate"}}};
    run->append(Replied{.conversation = 1, .reply = {.message = reply, .usage = {.input = 5}}});
    run->append(
        Answered{.conversation = 1, .result = {"a"}, .productive = true, .draft = Draft{"two", 1}});
    run->add_candidate(
        {.origin = "model", .parent = 1, .turn = 1, .verdict = correct_in(4), .improved = true},
        "two");
    run->append(Answered{.conversation = 1, .result = {"b"}, .productive = true, .candidate = 2});
  }

  TemporaryFolder scratch;
  fs::path op = scratch.path() / "gelu.py";
  fs::path folder = scratch.path() / "run";
  fs::path log = run_log_file(folder);
  std::unique_ptr<hawkeye::Run> run;
};

TEST_F(RunFolder, AReaderSeesWhatTheWriterKnows) {
  const RunRecord record = read_run(folder);
  EXPECT_EQ(record.turns, 1);
  EXPECT_EQ(record.usage.input, 5);
  EXPECT_EQ(record.agents.at(1).draft.source, "two");
  EXPECT_EQ(record.provenance(*record.best()), "model, turn 1, from library a.cpp");
  EXPECT_EQ(read_file(folder / "best.cpp"), "two");
  const auto messages = record.conversation(1).messages();
  ASSERT_EQ(messages.size(), 3);
  EXPECT_EQ(messages[2].results.size(), 2);
  EXPECT_EQ(Json(messages), Json(run->record().conversation(1).messages()));
}

TEST_F(RunFolder, ALogCutAnywhereReopensAtItsLastWholeLine) {
  run.reset();
  const std::string whole = read_file(log);
  for (size_t end = whole.find('\n') + 1; end != 0; end = whole.find('\n', end) + 1) {
    const std::string kept = whole.substr(0, end);
    const std::string next = whole.substr(end, whole.find('\n', end) - end);
    for (const std::string& tail :
         {std::string(), next.substr(0, 9), next, std::string("{\"torn\n")}) {
      write_file(log, kept + tail);
      hawkeye::Run::reopen(folder)->append(Ended{"turns"});
      EXPECT_TRUE(read_file(log).starts_with(kept + "{\"cause\""));
      EXPECT_TRUE(read_run(folder).ended);
    }
  }
}

TEST_F(RunFolder, TheNextBestLeadsWhenTheBestFailsAgain) {
  run->append(Remeasured{.candidate = 2, .verdict = {.status = Status::kWrong}});
  EXPECT_EQ(read_run(folder).best_id, 1);
  EXPECT_EQ(read_file(folder / "best.cpp"), "one");
  run->append(Remeasured{.candidate = 1, .verdict = {.status = Status::kCrash}});
  EXPECT_EQ(read_run(folder).best(), nullptr);
  EXPECT_FALSE(fs::exists(folder / "best.cpp"));
}

TEST_F(RunFolder, AWriteThatFailsHalfWayLeavesTheLogWhole) {
  const std::string before = read_file(log);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full{before.size() + 10, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  const std::string error = error_of([&] { run->append(Ended{"turns"}); });
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_TRUE(contains(error, "ulimit -f"));
  EXPECT_FALSE(run->record().ended);
  EXPECT_EQ(read_file(log), before);
}

TEST_F(RunFolder, HasOneWriter) {
  EXPECT_TRUE(contains(error_of([&] { hawkeye::Run::reopen(folder); }), "another hawkeye"));
  run.reset();
  EXPECT_TRUE(
      contains(error_of([&] { hawkeye::Run::create(folder, {.op = {.path = op}}); }), "--resume"));
  EXPECT_EQ(read_run(folder).candidates.size(), 2);
}

TEST_F(RunFolder, SkipsUnknownEventsAndNamesDamage) {
  const std::string whole = read_file(log);
  write_file(log, whole + "{\"type\":\"later\"}\n");
  EXPECT_EQ(read_run(folder).best_id, 2);
  write_file(log, replace_all(whole, "\"opened\"", "opened"));
  EXPECT_TRUE(contains(error_of([&] { read_run(folder); }), "events.jsonl:2 is damaged"));
  write_file(log, replace_all(whole, "\"version\":1", "\"version\":2"));
  EXPECT_TRUE(contains(error_of([&] { read_run(folder); }), "later format"));
}

TEST_F(RunFolder, AChangedSourceLosesItsVerdict) {
  write_file(folder / "candidates/0002.cpp", "edited");
  EXPECT_TRUE(
      contains(error_of([&] { run->record().source(*run->record().best()); }), "was changed"));
}

TEST_F(RunFolder, UsesItsCopyOfAnOpThatChanged) {
  EXPECT_EQ(run->record().op_request().path, op);
  write_file(op, "another op");
  EXPECT_EQ(read_file(run->record().op_request().path), "op");
}

}  // namespace
}  // namespace hawkeye
