#include "generate/launch.hpp"

#include <fmt/core.h>

#include "generate/source.hpp"
#include "support/text.hpp"

namespace hawkeye::generate {

std::string statement_of(const Launch& launch) {
  const bool is_joined = launch.tasks.size() > 1;
  const std::string margin(is_joined ? 10 : 6, ' ');
  std::vector<std::string> hooks;
  std::vector<std::string> problems;
  for (const Task& task : launch.tasks) {
    hooks.push_back(braced_list(margin + task.type, task.members));
    problems.push_back(braced_list(margin + launch.family + "::" + launch.problem, task.problem));
  }
  std::string first = join(hooks, ",\n");
  std::string second = join(problems, ",\n");
  if (is_joined) {
    first = "      product::Together(\n" + first + ')';
    second = "      product::Problems{{\n" + second + "}}";
  }
  if (launch.prologue) {
    first = fmt::format("      product::FromRows{{\n{},\n    {}}}",
                        braced_list("          " + launch.prologue->type, launch.prologue->members),
                        replace_all(first, "\n", "\n    "));
  }
  return fmt::format("  launches.add<{}>(\n{},\n{});\n", launch.tuning, first, second);
}

void join_launch(Launch& launch, const Launch& other) {
  launch.hooks += '\n' + other.hooks;
  launch.reads.insert(other.reads.begin(), other.reads.end());
  launch.tasks.insert(launch.tasks.end(), other.tasks.begin(), other.tasks.end());
  if (launch.handover != other.handover) launch.handover.clear();
  launch.statement = statement_of(launch);
}

void absorb_prologue(Launch& product, const Launch& rows) {
  product.hooks = rows.hooks + '\n' + product.hooks;
  product.reads.insert(rows.reads.begin(), rows.reads.end());
  product.prologue = rows.tasks[0];
  product.statement = statement_of(product);
}

}  // namespace hawkeye::generate
