"""A loss whose terms cancel: one number says too little about how much PyTorch itself errs."""

from op_text import Op, ask_judge

MARGINS = Op(
    dict.fromkeys(["anchor", "near", "far"], "torch.rand(24, 32, 512)"),
    "return ((anchor - near).norm(dim=-1) - (anchor - far).norm(dim=-1) + 1).mean(-1).unbind()",
)

KERNEL = """
#include <hawkeye/call.h>

#include <bit>
#include <cmath>

using hawkeye::data;

static float distance(const float* a, const float* b) {
  double squares = 0;
  for (int i = 0; i < 512; ++i) squares += (1.0 * a[i] - b[i]) * (1.0 * a[i] - b[i]);
  const auto bits = std::bit_cast<unsigned>(static_cast<float>(std::sqrt(squares)));
  return std::bit_cast<float>(bits >> LOST_BITS << LOST_BITS);
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  for (int loss = 0; loss < 24; ++loss) {
    double sum = 0;
    for (int at = loss * 32 * 512; at < (loss + 1) * 32 * 512; at += 512) {
      const float* anchor = data<float>(call->in[0]) + at;
      sum += 1.0 + distance(anchor, data<float>(call->in[1]) + at) -
             distance(anchor, data<float>(call->in[2]) + at);
    }
    *data<float>(call->out[loss]) = sum / 32;
  }
  return HAWKEYE_OK;
}
"""


def test_one_rounding_of_each_term_passes_and_six_lost_bits_do_not(hawkeye):
    op = str(hawkeye.write("margins.py", MARGINS.text()))
    requests = [
        {"id": lost, "op": op, "source": KERNEL.replace("LOST_BITS", lost)} for lost in ("0", "6")
    ]
    answers = ask_judge(hawkeye, requests, "--arch", "cpu")
    right, coarse = (answers[lost]["verdict"] for lost in ("0", "6"))
    assert right["status"] == "correct", right["reason"] + right["compiler_output"]
    assert coarse["status"] == "wrong"
    assert "Error in norm" in coarse["reason"]
