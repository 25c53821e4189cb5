SECTIONS {
  .stub 0 : { KEEP(*(.start)) *(.text*) *(.rodata*) }
  /DISCARD/ : { *(*) }
}
