/* SPDX-License-Identifier: MIT */
/*
 * Where a patched function's callers arrive, with the hook's number pushed. A compiler that has
 * seen the function may keep values in any register that it leaves alone, and need not align the
 * stack for it, so this assumes neither. The registers form a struct registers.
 */
	.text
	.globl	hook_entry
	.hidden	hook_entry
	.type	hook_entry, @function
hook_entry:
	.cfi_startproc
	.cfi_personality 0x1b, hook_abandoned /* relative, in four bytes */
	.cfi_def_cfa_offset 16
	push	%rbp
	.cfi_def_cfa_offset 24
	.cfi_offset %rbp, -24
	mov	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	.irp	name, r11, r10, rax, r9, r8, rcx, rdx, rsi, rdi
	push	%\name
	.endr
	and	$-16, %rsp
	mov	8(%rbp), %edi
	lea	-72(%rbp), %rsi
	call	hook_skip
	test	%al, %al
	jnz	1f

	sub	$256, %rsp
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	movaps	%xmm\n, 16 * \n(%rsp)
	.endr
	mov	8(%rbp), %edi
	lea	-72(%rbp), %rsi
	call	hook_record
	.irp	n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	movaps	16 * \n(%rsp), %xmm\n
	.endr

1:	lea	-72(%rbp), %rsp
	.irp	name, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11
	pop	%\name
	.endr
	pop	%rbp
	.cfi_def_cfa %rsp, 16
	.cfi_restore %rbp
	add	$8, %rsp
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size	hook_entry, . - hook_entry

	.section .note.GNU-stack, "", @progbits
