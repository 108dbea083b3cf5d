#include "confine.h"

int main(int count, char **arguments) {
  if (count < 2) {
    fputs("usage: confined ./program\n", stderr);
    return 2;
  }
  confine(arguments + 1);
}
