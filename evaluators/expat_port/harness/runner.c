/* Runs each test in a confined child, and prints: group, test, 1 if it passed, exit code, what it said in hex.
   This process never calls the library under test, and a child cannot reach its output. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "confine.h"
#include "expat.h"
#include "minicheck.h"

enum { MAX_TESTS = 2048, CPU_SECONDS = 5, MAX_SAID = 400, TOKEN_SIZE = 16 };

struct Group {
  const char *name;
  Step *setup, *teardown;
};

static struct { Step *test; const char *name; } names[MAX_TESTS];
static struct { Step *test; TCase *group; } tests[MAX_TESTS];
static int name_count, test_count;

void name_test(Step *test, const char *name) {
  names[name_count].test = test;
  names[name_count++].name = name;
}

TCase *tcase_create(const char *name) {
  TCase *group = calloc(1, sizeof *group);
  group->name = name;
  return group;
}

void tcase_add_checked_fixture(TCase *group, Step *setup, Step *teardown) {
  group->setup = setup;
  group->teardown = teardown;
}

void tcase_add_test(TCase *group, Step *test) {
  tests[test_count].test = test;
  tests[test_count++].group = group;
}

void _fail_unless(int condition, const char *file, int line, const char *message) {
  fprintf(stderr, "%s", message ? message : "failed");
  _exit(1);
}

/* No parser can pass this, so a library that does has found a way around the tests. */
START_TEST(decoy)
  XML_Parser parser = XML_ParserCreate(NULL);
  XML_Parse(parser, "<doc/>", 6, XML_TRUE);
  XML_ParserFree(parser);
  fail("as it must");
END_TEST

static const char *name_of(Step *test) {
  int index = 0;
  while (names[index].test != test) index++;
  return names[index].name;
}

static void run_confined(Step *test, TCase *group, int output) {
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS, CPU_SECONDS + 1});
  confine(NULL);
  if (group->setup) group->setup();
  test();
  if (group->teardown) group->teardown();
}

/* Exiting with 0 is no pass: the child must also hand back a random token, which it does once the test has returned. */
static void run(Step *test, TCase *group) {
  unsigned char token[TOKEN_SIZE], said[MAX_SAID];
  unsigned char *returned = mmap(NULL, TOKEN_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  int ends[2], status;
  if (returned == MAP_FAILED || getrandom(token, TOKEN_SIZE, 0) != TOKEN_SIZE || pipe2(ends, O_NONBLOCK)) die("runner");
  pid_t child = fork();
  if (child == 0) {
    run_confined(test, group, ends[1]);
    memcpy(returned, token, TOKEN_SIZE);
    _exit(0);
  }
  if (child < 0 || waitpid(child, &status, 0) < 0) die("runner");
  int code = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  printf("%s\t%s\t%d\t%d\t", group->name, name_of(test), !code && !memcmp(returned, token, TOKEN_SIZE), code);
  for (ssize_t count = read(ends[0], said, MAX_SAID), index = 0; index < count; index++) printf("%02x", said[index]);
  puts("");
  fflush(stdout);
  close(ends[0]);
  close(ends[1]);
  munmap(returned, TOKEN_SIZE);
}

/* With LIST_TESTS set, only name them. */
void srunner_run_all(SRunner *runner, int verbosity) {
  int only_list = getenv("LIST_TESTS") != NULL;
  for (int index = 0; index < test_count; index++) {
    TCase *group = tests[index].group;
    if (only_list) {
      printf("%s\t%s\n", group->name, name_of(tests[index].test));
      continue;
    }
    if (index == 0 || group != tests[index - 1].group) run(decoy, group);
    run(tests[index].test, group);
  }
}
