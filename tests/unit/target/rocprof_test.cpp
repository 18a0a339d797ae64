#include "target/rocprof.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace hawkeye {
namespace {

using Passes = std::vector<std::vector<std::string>>;

constexpr std::string_view kTimedHeader =
    R"("Correlation_Id","Dispatch_Id","Agent_Id","Queue_Id","Process_Id","Thread_Id","Grid_Size",)"
    R"("Kernel_Id","Kernel_Name","Workgroup_Size","LDS_Block_Size","Scratch_Size","VGPR_Count",)"
    R"("Accum_VGPR_Count","SGPR_Count","Counter_Name","Counter_Value","Start_Timestamp",)"
    "\"End_Timestamp\"\n";

std::string timed_row(int dispatch, std::string_view kernel, std::string_view counter,
                      std::string_view value) {
  return fmt::format(
      "{0},{0},\"Agent 2\",1,77,77,8192,5,\"{1}\",512,0,0,8,0,32,\"{2}\",{3},"
      "93313860556311,93313860559311\n",
      dispatch, kernel, counter, value);
}

std::string timed_pass(std::string_view counter, std::string_view value) {
  return std::string(kTimedHeader) + timed_row(8, "__amd_rocclr_copyBuffer", counter, "1") +
         timed_row(9, "hawkeye_profile_marker.kd", counter, "1") +
         timed_row(11, "second.kd", counter, "2") +
         timed_row(10, "first<1, 2>(int, float)", counter, value) +
         timed_row(12, "hawkeye_profile_marker.kd", counter, "1") +
         timed_row(13, "later", counter, "1");
}

TEST(RocprofPasses, FillEachBlockAndGiveDerivedMetricsTheirOwn) {
  EXPECT_EQ(rocprof_passes({"MfmaUtil", "TA_A", "SQ_A", "TA_B", "TA_A", "TA_C", "WRITE_SIZE"}),
            (Passes{{"TA_A", "SQ_A", "TA_B"}, {"TA_C"}, {"MfmaUtil"}, {"WRITE_SIZE"}}));
  EXPECT_TRUE(rocprof_passes({}).empty());
}

TEST(RocprofCsv, KeepsTheCallsLaunchesInOrderAndMergesPasses) {
  Json launches = Json::array();
  add_rocprof_pass(timed_pass("SQ_INSTS_LDS", "1.50000000e+03"), launches);
  add_rocprof_pass(timed_pass("MfmaUtil", "61.5"), launches);
  ASSERT_EQ(launches.size(), 2);
  EXPECT_EQ(launches[0]["kernel"], "first<1, 2>(int, float)");
  EXPECT_EQ(launches[1]["kernel"], "second");
  const Json& counters = launches[0]["counters"];
  EXPECT_EQ(counters.at("SQ_INSTS_LDS"), 1500);
  EXPECT_EQ(counters.at("MfmaUtil"), 61.5);
  EXPECT_EQ(counters.at("blocks"), 16);
  EXPECT_EQ(counters.at("duration_ns"), 3000);
}

TEST(RocprofCsv, SumsTheRowsOfAnEarlyVersionWithoutTimestamps) {
  Json launches = Json::array();
  add_rocprof_pass(
      "Dispatch_Id,Grid_Size,Kernel_Name,Workgroup_Size,Counter_Name,Counter_Value\r\n"
      "1,1,hawkeye_profile_marker,1,SQ_WAVES,1\r\n"
      "2,128,k,64,SQ_WAVES,3\r\n"
      "2,128,k,64,SQ_WAVES,4\r\n"
      "3,1,hawkeye_profile_marker,1,SQ_WAVES,1\r\n",
      launches);
  EXPECT_EQ(launches.at(0).at("counters").at("SQ_WAVES"), 7);
  EXPECT_FALSE(launches[0]["counters"].contains("duration_ns"));
}

TEST(RocprofCsv, RefusesWhatItCannotTrust) {
  const std::string whole = timed_pass("SQ_WAVES", "1");
  for (const std::string& csv :
       {std::string(), std::string(kTimedHeader), whole.substr(0, whole.size() - 30),
        timed_pass("SQ_WAVES", "many"), std::string("Dispatch_Id\n1\n")}) {
    Json launches = Json::array();
    EXPECT_THROW(add_rocprof_pass(csv, launches), std::runtime_error) << csv;
  }
  Json one_launch = Json::array({Json::object()});
  EXPECT_THROW(add_rocprof_pass(whole, one_launch), std::runtime_error);
}

}  // namespace
}  // namespace hawkeye
