# Assembles ./*.asm and links ./libexpat.so.
set -e
objects=$(mktemp -d)
for source in ./*.asm; do
  nasm -f elf64 -o "$objects/$source.o" "$source"
done
ld -shared -soname libexpat.so -z noexecstack -z text -Bsymbolic --version-script "$SLA_TOOLS/exports.map" \
  -o libexpat.so "$objects"/*.o
