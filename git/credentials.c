/* Takes credentials out of git's settings on their way into a sandbox. */
#include "git/settings.h"

#include "base/redact.h"
#include "base/text.h"

/* A token can be given to any key, so the caller's own files show only these. */
static const char known[] =
	"add.* advice.* alias.* am.* apply.* author.* blame.* branch.* checkout.* clean.* clone.* "
	"color.* column.* commit.* committer.* core.* delta.* diff.* extensions.* feature.* fetch.* "
	"filter.* format.* gc.* gpg.* grep.* help.* i18n.* index.* init.* interactive.* lfs.* log.* "
	"mailmap.* merge.* notes.* pack.* pager.* pretty.* protocol.* pull.* push.* rebase.* "
	"remote.pushdefault rerere.* revert.* sequence.* stash.* status.* submodule.* tag.* "
	"trailer.* transfer.* url.* user.* versionsort.* worktree.*";

/* These name a helper, a key or a daemon of the host's. */
static const char unreachable[] = "core.askpass core.fsmonitor core.gitproxy core.sshcommand";

static const char secret[] =
	"credential.* *.extraheader *.cookiefile *.sslkey *pass *password *passwd *passphrase *token "
	"*secret *apikey *api-key *accesskey *privatekey *secretkey *.auth *.authorization *.oauth";

static const char programs[] =
	"filter.*.clean filter.*.smudge filter.*.process diff.external diff.*.command diff.*.textconv "
	"merge.*.driver core.fsmonitor core.editor core.pager core.askpass core.sshcommand "
	"core.gitproxy core.alternaterefscommand sequence.editor pager.* interactive.difffilter "
	"credential.helper credential.*.helper gpg.program gpg.*.program gpg.*.defaultkeycommand "
	"hook.*.command trailer.*.cmd trailer.*.command difftool.*.cmd mergetool.*.cmd "
	"submodule.*.update gc.recentobjectshook lfs.extension.* lfs.customtransfer.*.path";

bool settings_name_program(const char *key)
{
	return text_matches(programs, key);
}

static bool has_password(const char *text)
{
	auto_buffer bare = { 0 };

	redact_urls(text, &bare);
	return bare.size != strlen(text);
}

/* A branch may well be called fix-token=x, and its settings must show. */
static bool is_secret(const char *key, const char *value)
{
	if (text_matches("branch.*.merge submodule.*.path", key))
		return false;
	return (text_matches(secret, key) && !text_after(key, "alias.")) || has_password(key) ||
	       (value && redact_has_token(value));
}

/* A rewrite from HTTPS to ssh would need the caller's key, where the original needs none. */
static bool is_left_out(const char *key, unsigned filter)
{
	return (filter & SETTINGS_KNOWN &&
		(!text_matches(known, key) || text_matches(unreachable, key) ||
		 (text_after(key, "url.") && !text_after(key, "url.http")))) ||
	       (filter & SETTINGS_UNSIGNED &&
		text_matches("*.gpgsign tag.forcesignannotated", key)) ||
	       (filter & SETTINGS_FOREIGN &&
		text_matches("*.editor core.pager pager.* interactive.difffilter diff.external",
			     key));
}

const char *settings_show_one(struct buffer *out, const char *previous, const char *key,
			      const char *value, unsigned filter)
{
	auto_buffer bare = { 0 };

	if (value)
		redact_urls(value, &bare);
	if (is_left_out(key, filter) || is_secret(key, bare.data))
		return previous;
	out->failed |= bare.failed;
	/* A sparse index hides entries in trees, where they could not be checked on the way out. */
	gitconfig_print(out, previous, key, strcmp(key, "index.sparse") ? bare.data : "false");
	return key;
}

void settings_show(const struct gitconfig *config, unsigned filter, struct buffer *out)
{
	const char *previous = NULL;

	buffer_reserve(out, 1);
	for_each_setting(setting, config)
		previous = settings_show_one(out, previous, setting->key, setting->value, filter);
}

bool settings_hold_credentials(const struct gitconfig *config)
{
	for_each_setting(setting, config)
		if (is_secret(setting->key, setting->value) ||
		    (setting->value && has_password(setting->value)))
			return true;
	return redact_has_token(config->text) || has_password(config->text);
}
