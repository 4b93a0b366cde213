/* The linker's command line defines boot_origin, flash_origin, flash_bytes, ram_origin, ram_bytes and stack_bytes. */
MEMORY {
    BOOT (rx)  : ORIGIN = boot_origin, LENGTH = 64 /* on most boards, the start of flash */
    FLASH (rx) : ORIGIN = flash_origin + 64, LENGTH = flash_bytes - 64
    RAM (rw)   : ORIGIN = ram_origin, LENGTH = ram_bytes
}
ENTRY(board_start)

SECTIONS {
    .vectors : { KEEP(*(.vectors)) } > BOOT
    /* The library and the linked-in files are apart only so that `make size` can count them. */
    .library : { *libtensor.a:*(.text .text.* .rodata .rodata.* .srodata .srodata.*) } > FLASH
    .text : { *(.text .text.* .rodata .rodata.* .srodata .srodata.*) } > FLASH
    .files : { *(.files) } > FLASH

    /* First in RAM, so that an overflow does not run into data. */
    .stack (NOLOAD) : ALIGN(16) {
        board_stack_limit = .;
        . += stack_bytes;
        board_stack_top = .;
    } > RAM
    .data : ALIGN(8) {
        board_data_start = .;
        *(.data .data.* .sdata .sdata.*)
        board_data_end = .;
    } > RAM AT > FLASH
    board_data_image = LOADADDR(.data);
    .bss (NOLOAD) : { *(.bss .bss.* .sbss .sbss.* COMMON) board_bss_end = .; } > RAM

    /* Nothing unwinds. */
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame) }
}
