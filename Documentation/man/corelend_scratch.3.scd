corelend_scratch(3)

; SPDX-License-Identifier: MIT

# NAME

corelend_scratch, corelend_freeze, corelend_thaw - help calls to run ahead

# SYNOPSIS

```
#include <corelend/corelend.h>

void corelend_scratch(void *memory, size_t size);
const void *corelend_freeze(const void *data, size_t size);
void corelend_thaw(const void *data);
```

Compile and link with *pkg-config --cflags --libs corelend*.

# DESCRIPTION

These hints make *corelend_call*(3) faster. Each means the same with and without an agent, in any
thread, inside a call or outside. *corelend explain* says when one would help.

*corelend_scratch*() means exactly *memset*(_memory_, 0, _size_). If a call does this before it
looks at a buffer, the old contents are not an input to the call, so calls that share the buffer do
not conflict.

*corelend_freeze*() makes a read-only copy of _size_ bytes of _data_, aligned to 64 bytes. The copy
cannot change, so calls can read it without the cost of checking for conflicts. _size_ may be 0.

*corelend_thaw*() releases such a copy. NULL is ignored.

# RETURN VALUE

*corelend_freeze*() returns the copy, or NULL with _errno_ set to *ENOMEM*.

# NOTES

Freeze before the loop: a call that freezes or thaws runs serially, and workers restart whenever the
set of copies changes. Copies under 64 KiB are checked like other memory, and so are any beyond the
first 64 that exist at once.

# SEE ALSO

*corelend*(1), *corelend_call*(3)
