// Interprets the text of inline assembly, so that the device headers run as they are written.
#include <cstring>
#include <regex>

#include "machine.hpp"

namespace emulator {
namespace {

struct Statement {
  std::string guard;  ///< A predicate register, or empty.
  std::string opcode;
  std::vector<std::string> operands;
};

Handlers& all_handlers() {
  static Handlers handlers;
  return handlers;
}

std::vector<Statement> parse(const std::string& text) {
  static const std::regex kStatement(R"((?:\w+: )?(?:@(!?\w+) )?([.\w][^\s;]*)([^;\n]*))");
  static const std::regex kOperand(R"(%?\w+)");
  std::vector<Statement> statements;
  for (std::sregex_iterator at(text.begin(), text.end(), kStatement), end; at != end; ++at) {
    Statement statement{(*at)[1], (*at)[2], {}};
    // A wait blocks here until it succeeds, so its loop is never taken.
    if (statement.opcode == ".reg" || statement.opcode == "bra") continue;
    const std::string rest = (*at)[3];
    statement.operands = {std::sregex_token_iterator(rest.begin(), rest.end(), kOperand), {}};
    statements.push_back(statement);
  }
  return statements;
}

bool is_numbered(const std::string& name) { return name[0] == '%' && std::isdigit(name[1]); }

}  // namespace

bool add_handlers(Handlers handlers) {
  all_handlers().merge(handlers);
  return true;
}

void Instruction::set(size_t i, uint64_t value) const {
  Operand& operand = *operands.at(i);
  operand.value = value;
  if (operand.target) std::memcpy(operand.target, &value, operand.bytes);
}

void execute(const char* text, std::initializer_list<Operand> given) {
  static std::map<const char*, std::vector<Statement>> parsed;
  if (!parsed.contains(text)) parsed[text] = parse(text);
  std::vector<Operand> numbered(given);
  std::map<std::string, Operand> named;
  for (const Statement& statement : parsed[text]) {
    if (!statement.guard.empty() && !named[statement.guard].value) continue;
    std::string opcode = statement.opcode;
    if (const size_t at = opcode.find('%'); at != std::string::npos) {
      opcode.replace(at, 2, std::to_string(numbered.at(opcode[at + 1] - '0').value));
    }
    Instruction instruction{opcode, text, {}};
    for (const std::string& name : statement.operands) {
      if (std::isdigit(name[0])) named[name].value = std::stoull(name, nullptr, 0);
      instruction.operands.push_back(is_numbered(name) ? &numbered.at(std::stoi(name.substr(1)))
                                                       : &named[name]);
    }
    // An operand that the text does not name, such as M0, follows those that it does.
    if (!numbered.empty()) instruction.operands.push_back(&numbered.back());
    auto handler = all_handlers().upper_bound(opcode);
    do {
      if (handler == all_handlers().begin()) fail("no model of " + opcode);
    } while (!opcode.starts_with((--handler)->first));
    handler->second(instruction);
  }
}

}  // namespace emulator
