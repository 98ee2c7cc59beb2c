/* Runs when sbx is built: prints the stock filters as C. */
#include "seccomp/filter.h"

static int print_filter(const char *name, const struct filter_plan *plan)
{
	CLEANUP(filter_free) struct filter filter = { 0 };
	struct sbx_error err;

	if (filter_compile(plan, &filter, &err) < 0) {
		fprintf(stderr, "%s\n", err.message);
		return -1;
	}
	printf("static const struct sock_filter %s[] = {\n", name);
	for (const struct sock_filter *at = filter.code; at < filter.code + filter.length; at++)
		printf("\t{ %#x, %u, %u, %#x },\n", at->code, at->jt, at->jf, at->k);
	puts("};");
	return 0;
}

int main(void)
{
	puts("#include \"seccomp/filter.h\"");
	if (print_filter("plain", &(struct filter_plan){ 0 }) < 0 ||
	    print_filter("no_setid", &(struct filter_plan){ .refuse_setid = true }) < 0)
		return 1;
	puts("const struct filter filter_stock[] = {\n"
	     "\t{ plain, COUNT(plain), NULL },\n"
	     "\t{ no_setid, COUNT(no_setid), NULL },\n"
	     "};");
	return fflush(stdout) != 0;
}
