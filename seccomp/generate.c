/* Runs when sbx is built: prints the stock filters as C. */
#include "seccomp/filter.h"

static void print_code(const char *name, struct filter *filter)
{
	printf("static const struct sock_filter %s[] = {\n", name);
	for (const struct sock_filter *at = filter->code; at < filter->code + filter->length; at++)
		printf("\t{ %#x, %u, %u, %#x },\n", at->code, at->jt, at->jf, at->k);
	puts("};");
	filter_free(filter);
}

int main(void)
{
	struct filter plain, no_setid, gateway;
	struct sbx_error err;

	if (filter_compile(&(struct filter_plan){ 0 }, &plain, &err) < 0 ||
	    filter_compile(&(struct filter_plan){ .refuse_setid = true }, &no_setid, &err) < 0 ||
	    filter_compile_gateway(&gateway, &err) < 0) {
		fprintf(stderr, "%s\n", err.message);
		return 1;
	}
	puts("#include \"seccomp/filter.h\"");
	print_code("plain", &plain);
	print_code("no_setid", &no_setid);
	print_code("gateway", &gateway);
	puts("const struct filter filter_stock[] = { { plain, COUNT(plain) }, { no_setid, COUNT(no_setid) } };");
	puts("const struct filter filter_gateway = { gateway, COUNT(gateway) };");
	return fflush(stdout) != 0;
}
