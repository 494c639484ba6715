/* Assembled once for each embedded file, with NAME and FILE defined: see embed.mk. */
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

	.section .rodata
	.balign 16
1:	.incbin FILE
2:	.byte 0

	.section .data.rel.ro, "aw"
	.balign 8
	.globl JOIN(embedded_, NAME)
JOIN(embedded_, NAME):
	.quad 1b, 2b - 1b

	.section .note.GNU-stack, "", @progbits
