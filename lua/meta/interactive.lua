---@meta _
--- The part of `dptlua.core` under the REPL.

---@class dptlua.core
---@field is_interactive fun(): boolean the REPL is evaluating an entry, and Ctrl-C is its own
---@field set_interactive fun(is_on: boolean)
---@field end_entry fun(has_failed: boolean) collective; see dist/ending.h
---@field repl_tag integer that of messages which a failed entry does not drop
---@field whole_job userdata the team of all ranks
