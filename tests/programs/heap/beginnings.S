/* Allocation functions that each begin with something that is awkward to move. */
#define FUNCTION(name) .globl name; .type name, @function; .p2align 4; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

FUNCTION(je_malloc) /* a call */
	push	%rax
	.cfi_adjust_cfa_offset 8
	call	malloc@PLT
	pop	%rcx
	.cfi_adjust_cfa_offset -8
	ret
END(je_malloc)

FUNCTION(je_calloc) /* a call through memory */
	push	%rax
	.cfi_adjust_cfa_offset 8
	call	*calloc@GOTPCREL(%rip)
	pop	%rcx
	.cfi_adjust_cfa_offset -8
	ret
END(je_calloc)

FUNCTION(je_valloc) /* a relative operand, followed by an immediate one */
	cmpl	$7, seven(%rip)
	jne	1f
	jmp	valloc@PLT
1:	ud2
END(je_valloc)

FUNCTION(je_free) /* a short branch */
	test	%rdi, %rdi
	jz	1f
	jmp	free@PLT
1:	ret
END(je_free)

FUNCTION(je_dallocx) /* next to nothing */
#ifdef LOOP
	nop
1:	dec	%esi
	jg	1b
#endif
	ret
END(je_dallocx)
	.p2align 4

	.data
seven:	.long	7
	.section .note.GNU-stack, "", @progbits
