#include "textflag.h"

// func call(code routine, job unsafe.Pointer)
TEXT ·call(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ code+0(FP), BX
	MOVQ job+8(FP), AX
	JMP  BX
