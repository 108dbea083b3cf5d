/* Stands in for the header of expat's test framework, so that its tests register with runner.c. */
typedef void Step(void), (*tcase_test_function)(void);
typedef struct Group TCase;
typedef void Suite, SRunner;

enum { CK_SILENT, CK_NORMAL, CK_VERBOSE };

void name_test(Step *test, const char *name);
void _fail_unless(int condition, const char *file, int line, const char *message);
TCase *tcase_create(const char *name);
void tcase_add_checked_fixture(TCase *group, Step *setup, Step *teardown);
void tcase_add_test(TCase *group, Step *test);
void srunner_run_all(SRunner *runner, int verbosity);

#define START_TEST(test)                                                                  \
  static void test(void);                                                                 \
  __attribute__((constructor)) static void name_##test(void) { name_test(test, #test); } \
  static void test(void) {
#define END_TEST }
#define fail(message) _fail_unless(0, __FILE__, __LINE__, message)
#define suite_create(name) NULL
#define suite_add_tcase(suite, group)
#define srunner_create(suite) NULL
#define srunner_ntests_failed(runner) 0
#define srunner_free(runner)
