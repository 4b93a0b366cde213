/* A script that knows nothing of the library: it names no archive, discards nothing, and aligns no code.
 * The byte after the vectors stands for a string of odd size, and the archive is linked first, to follow it. */
MEMORY {
    FLASH (rx) : ORIGIN = boot_origin, LENGTH = flash_bytes
    RAM (rw)   : ORIGIN = ram_origin, LENGTH = ram_bytes
}
ENTRY(board_start)

SECTIONS {
    .text : { KEEP(*(.vectors)) BYTE(1) *(.text* .rodata* .srodata*) } > FLASH
    .data : { board_data_start = .; *(.data* .sdata*) board_data_end = .; } > RAM AT > FLASH
    .bss : { *(.bss* .sbss*) board_bss_end = .; } > RAM
    board_data_image = LOADADDR(.data);
    board_stack_top = ram_origin + ram_bytes;
}
