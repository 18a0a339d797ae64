#include "support/process.hpp"

#include <gtest/gtest.h>

#include "support/channel.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

Command shell(const std::string& script) { return {.arguments = {"sh", "-c", script}}; }

TEST(Process, ReportsItsOutputAndHowItEnded) {
  const Completed done = run_command(shell("echo out; echo err >&2; exit 3"), 30);
  EXPECT_EQ(done.output, "out\nerr\n");
  EXPECT_EQ(done.exit.describe(), "exit status 3");
  EXPECT_THROW(run_command({.arguments = {"/absent"}}, 30), Error);
}

TEST(Process, KeepsBothEndsOfALongOutput) {
  const std::string output =
      run_command(shell("echo first; seq 100000; echo last"), 30, 400).output;
  EXPECT_TRUE(output.starts_with("first\n") && output.ends_with("last\n"));
  EXPECT_LT(output.size(), 450U);
}

TEST(Process, ATimeoutEndsItsDescendantsToo) {
  auto [ours, theirs] = socket_pair();
  Command command = shell("sleep 100 & sleep 100");
  command.descriptors[3] = theirs.get();
  EXPECT_TRUE(run_command(command, 0.1).timed_out);
  theirs.close();
  Channel channel(std::move(ours));
  channel.receive(30);
  EXPECT_TRUE(channel.closed());
}

TEST(Channel, JoinsPiecesAndPassesOverLinesThatAreNotMessages) {
  auto [ours, theirs] = socket_pair();
  Channel channel(std::move(ours));
  write_all(theirs.get(), "Welcome!\n{\"id\":");
  EXPECT_FALSE(channel.receive(0.01));
  write_all(theirs.get(), "7}\n");
  EXPECT_EQ(channel.receive(30).value().at("id"), 7);
}

TEST(Text, ClipsBetweenCharacters) { EXPECT_EQ(clip("éééééééé", 9), "ééé\n[8 bytes left out]\né"); }

}  // namespace
}  // namespace hawkeye
