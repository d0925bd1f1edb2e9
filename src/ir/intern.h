// The table that makes equal expressions one node. Any thread may use it, and it keeps no node
// alive.
#pragma once

#include "ir/node.h"

namespace lanewise::ir {

/// The one node that equals `node`, with its hash and depth filled in. Types are not checked.
Expr intern(Node node);

}  // namespace lanewise::ir
