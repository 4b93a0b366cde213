//! The copies and fills that the compiler calls on bare-metal Arm. Rust's own take 3 KB of flash to
//! speed up unaligned data; these move aligned data by words, and the rest by bytes.

// Thumb-1, so that the Cortex-M0 runs it too. Arguments are (to, from, size), and (to, size, value).
core::arch::global_asm!(
    r#"
.macro entry names:vararg
    .irp name, \names
        .global __aeabi_\name
        .thumb_func
        __aeabi_\name:
    .endr
.endm

.pushsection .text.__aeabi_memcpy, "ax"
.balign 2
entry memmove, memmove4, memmove8
    subs r3, r0, r1
    cmp r3, r2
    bhs 2f                  @ copying upward overwrites nothing that is still to be read
1:  subs r2, #1
    ldrb r3, [r1, r2]
    strb r3, [r0, r2]
    bne 1b
    bx lr
entry memcpy
2:  movs r3, r0
    orrs r3, r1
    lsls r3, r3, #30
    bne 7f
entry memcpy4, memcpy8
    push {{r4-r6}}
    b 4f
3:  ldmia r1!, {{r3-r6}}
    stmia r0!, {{r3-r6}}
4:  subs r2, #16
    bhs 3b
    pop {{r4-r6}}
    adds r2, #16
    b 6f
5:  ldmia r1!, {{r3}}
    stmia r0!, {{r3}}
6:  subs r2, #4
    bhs 5b
    adds r2, #4
7:  adds r2, r2, r1
    b 9f
8:  ldrb r3, [r1]
    strb r3, [r0]
    adds r0, #1
    adds r1, #1
9:  cmp r1, r2
    bne 8b
    bx lr

entry memclr, memclr4, memclr8
    movs r2, #0
entry memset, memset4, memset8
    lsls r3, r0, #30
    bne 5f
    uxtb r2, r2
    lsls r3, r2, #8
    orrs r2, r3
    lsls r3, r2, #16
    orrs r2, r3
    movs r3, r2
    b 3f
2:  stmia r0!, {{r2, r3}}
3:  subs r1, #8
    bhs 2b
    adds r1, #8
    b 5f
4:  strb r2, [r0, r1]
5:  subs r1, #1
    bhs 4b
    bx lr
.popsection
"#
);
