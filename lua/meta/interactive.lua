---@meta _
--- The part of `dptlua.core` under the REPL.

---@class dptlua.core
---@field is_interactive fun(): boolean the REPL is evaluating an entry, and Ctrl-C is its own
---@field set_interactive fun(is_on: boolean)
---@field whole_job userdata the team of all ranks
