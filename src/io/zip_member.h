/* Whole members of zip archives, by name. Messages name the archive. */
#ifndef DPT_IO_ZIP_MEMBER_H
#define DPT_IO_ZIP_MEMBER_H

#include "core/base.h"
#include "core/status.h"

/* In bytes, unpacked; -1 if there is no such member. Refuses more than the archive could hold. */
dpt_status dpt_zip_member_size(const char *path, const char *name, int64_t *size);

/* Fails unless the member has `size` bytes and its checksum holds. */
dpt_status dpt_zip_member_read(const char *path, const char *name, void *to, int64_t size);

#endif
