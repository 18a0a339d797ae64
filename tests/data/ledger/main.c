/* Calls the exported ledger on one row, through its C interface. */
#include <ledger_kernel.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  _Alignas(64) float x[8] = {1}, total[8] = {10}, weights[8] = {5}, weighed[8], every_third[8];
  const hawkeye_tensor in[] = {
      {x, HAWKEYE_F32, 2, {1, 8}}, {total, HAWKEYE_F32, 2, {1, 8}}, {weights, HAWKEYE_F32, 1, {8}}};
  const hawkeye_tensor out[] = {{weighed, HAWKEYE_F32, 2, {1, 8}},
                                {every_third, HAWKEYE_F32, 2, {1, 8}}};
  const double gain = 3;
  hawkeye_call call = {in, 3, 2, out, 2, &gain, 1};
  call.workspace = malloc(ledger_kernel_workspace(&call));
  call.prepared = malloc(ledger_kernel_prepared_size(&call));
  if (ledger_kernel_prepare(&call) != HAWKEYE_OK || ledger_kernel_run(&call) != HAWKEYE_OK)
    return 1;
  printf("%g %g %g\n", weighed[0], total[0], every_third[0]);
  return 0;
}
