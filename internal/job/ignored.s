//go:build (amd64 || arm64) && !go1.27

#include "textflag.h"

DATA ·startingHandlers(SB)/8, $runtime·fwdSig(SB)
GLOBL ·startingHandlers(SB), NOPTR, $8
