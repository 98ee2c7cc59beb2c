/* The table of languages. */
#include "runtime/policy/languages.h"

/* clang-format off */
static const struct language built_in[] = {
	{ "python", "python3 py", "python python[0-9]* pypy pypy[0-9]*", "python3 -c", "context.py" },
	{ "javascript", "js node", "node nodejs deno bun qjs js[0-9]*", "node -e", "context.js" },
	{ "bash", "sh shell", "bash rbash sh dash ash zsh zsh[0-9]* ksh mksh csh tcsh fish busybox", "bash -c" },
	/* Known so that `languages` can refuse them. A policy may say how to run one. */
	{ "c", "c++ cpp", "cc c++ gcc g++ gcc-[0-9]* g++-[0-9]* *-linux-gnu-gcc *-linux-gnu-g++ cc1 cc1plus "
			  "clang clang++ clang-[0-9]* clang++-[0-9]* tcc as nasm yasm gfortran f951 nvcc zig" },
	{ "perl", "", "perl perl5*" },
	{ "ruby", "", "ruby ruby[0-9]* jruby" },
	{ "php", "", "php php[0-9]*" },
	{ "lua", "", "lua lua5* luajit*" },
	{ "tcl", "", "tclsh* wish* expect" },
	{ "awk", "", "awk gawk mawk nawk" },
	{ "java", "", "java javac jshell" },
	{ "go", "", "go" },
	{ "rust", "", "rustc" },
	{ "dotnet", "", "dotnet mono pwsh" },
	{ "r", "", "R Rscript" },
	{ "julia", "", "julia" },
	{ "lisp", "", "sbcl guile guile-[0-9]* racket" },
	{ "haskell", "", "ghc ghc-[0-9]* runghc" },
	{ "ocaml", "", "ocaml ocamlrun ocamlopt" },
	{ "erlang", "", "erl escript" },
};
/* clang-format on */

static struct language *find(const struct buffer *all, const char *name)
{
	for_each_item(struct language, language, all)
		if (!strcmp(language->name, name) ||
		    (*name && text_lists(language->aliases, name, " ")))
			return language;
	return NULL;
}

/* A policy's entries are "NAME=WORDS". `names` has its room reserved, so it never moves. */
static void extend(const struct sbx_policy *policy, enum key key, struct buffer *all,
		   struct buffer *names)
{
	for_each_string(entry, policy_list(policy, key)) {
		const char *name = names->data + names->size, *words = strchr(entry, '=') + 1;

		buffer_add(names, entry, (size_t)(words - entry) - 1);
		buffer_add(names, "", 1);
		if (!find(all, name))
			buffer_add(all, &(struct language){ name, "", "" },
				   sizeof(struct language));

		struct language *language = find(all, name);

		if (language && key == KEY_LANGUAGE_PROGRAMS)
			language->more_programs = words;
		else if (language)
			language->command = words;
	}
}

void languages_list(const struct sbx_policy *policy, struct buffer *all, struct buffer *names)
{
	buffer_add(all, built_in, sizeof(built_in));
	if (!buffer_reserve(names, policy_list(policy, KEY_LANGUAGE_PROGRAMS)->size +
					   policy_list(policy, KEY_LANGUAGE_COMMANDS)->size))
		abort();
	extend(policy, KEY_LANGUAGE_PROGRAMS, all, names);
	extend(policy, KEY_LANGUAGE_COMMANDS, all, names);
	if (all->failed)
		abort();
}

const struct language *languages_find(const struct buffer *all, const char *name,
				      struct sbx_error *err)
{
	const struct language *found = find(all, name), *nearest = (const void *)all->data;

	if (found)
		return found;
	for_each_item(struct language, language, all)
		if (text_distance(name, language->name) < text_distance(name, nearest->name))
			nearest = language;
	error_set(err, EINVAL,
		  "unknown language '%.100s'; the nearest is '%s', and known_languages adds more",
		  name, nearest->name);
	return NULL;
}

bool languages_permit(const struct sbx_policy *policy, const struct language *language)
{
	for_each_string(name, policy_list(policy, KEY_LANGUAGES))
		if (!strcmp(language->name, name) || text_lists(language->aliases, name, " "))
			return true;
	return !policy_restricts(policy, KEY_LANGUAGES);
}
