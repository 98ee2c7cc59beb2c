/* Runs when sbx is built: prints the stock filters as C. */
#include "seccomp/filter.h"

static void print_code(const char *name, struct filter *filter)
{
	printf("static const struct sock_filter %s[] = {\n", name);
	for_each_of(at, filter->code, filter->length)
		printf("\t{ %#x, %u, %u, %#x },\n", at->code, at->jt, at->jf, at->k);
	puts("};");
	filter_free(filter);
}

int main(void)
{
	struct filter filter;
	struct sbx_error err;
	char name[16];

	puts("#include \"seccomp/filter.h\"");
	for (size_t i = 0; i <= COUNT(filter_stock); i++) {
		struct filter_plan plan = { .refuse_setid = i & 1,
					    .refuse_memory_files = i & 2,
					    .refuse_groups = i & 4,
					    .nesting = (enum nesting)MIN(i / 8, NESTING_MOUNTS),
					    .refuse_cgroups = i / 8 > NESTING_MOUNTS };
		bool stock = i < COUNT(filter_stock);

		if ((stock ? filter_compile(&plan, &filter, &err)
			   : filter_compile_gateway(&filter, &err)) < 0) {
			fprintf(stderr, "%s\n", err.message);
			return 1;
		}
		print_into(name, "stock%zu", i);
		print_code(stock ? name : "gateway", &filter);
	}
	puts("const struct filter filter_stock[] = {");
	for (size_t i = 0; i < COUNT(filter_stock); i++)
		printf("\t{ stock%zu, COUNT(stock%zu) },\n", i, i);
	puts("};\nconst struct filter filter_gateway = { gateway, COUNT(gateway) };");
	return fflush(stdout) != 0;
}
