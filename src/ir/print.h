// The IR as text, for people and for the tests of passes.
#pragma once

#include <string>

#include "ir/program.h"

namespace lanewise::ir {

std::string print(const Expr& expr);
/// Cut to a length that suits an error message.
std::string print_briefly(const Expr& expr);
std::string print(const Block& block);
std::string print(const Kernel& kernel);
std::string print(const Program& program);

}  // namespace lanewise::ir
