#include "textflag.h"

// func call(code routine, job unsafe.Pointer)
TEXT ·call(SB), NOSPLIT|NOFRAME, $0-16
	MOVD code+0(FP), R1
	MOVD job+8(FP), R0
	JMP  (R1)
