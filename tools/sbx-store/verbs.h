/* sbx-store's verbs. */
#pragma once

#include "tools/common/print.h"
#include "tools/common/verbs.h"

verb_handler store_diff, store_apply, store_discard;
verb_handler image_import, image_list, image_remove;
verb_handler store_list_lasting, store_remove_lasting, store_list_presets;
