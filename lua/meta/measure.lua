---@meta _
--- The part of `dptlua.core` that measures a run.

---@class dpt.core.TimeRow
---@field name string
---@field phase string
---@field calls integer
---@field seconds number without the rows inside it

---@class dptlua.core
---@field available_memory fun(device: string?): integer? bytes that can still be used, if known
---@field trace_start fun(capacity: integer) forgets any earlier spans
---@field trace_stop fun(): integer, integer how many spans were kept, and dropped
---@field trace_discard fun()
---@field trace_add fun(name: string, began: number, number: integer?) a span that ends now
---@field profile_set_waiting fun(waits: boolean) whether ops wait for their device while traced
---@field profile_take fun(): dpt.core.TimeRow[] what was traced since the last call
---@field clock_offset fun(): number collective; added to `clock()`, it gives rank 0's
---@field rehearsal_begin fun(device: string?) ops on placeholders are then recorded and measured
---@field rehearsal_end fun()
local core = {} -- luacheck: ignore 241 (only annotated)

---@param outputs dpt.Tensor[]
---@return number forward_flops, number backward_flops, number kept_bytes, number peak_bytes
function core.rehearsal_backward(outputs) end

--- Stops the trace, and reads one span.
---@param position integer
---@return string name, string category, number began, number ended
---@return integer thread, string thread_name, boolean is_background, string? unit, integer amount
function core.trace_span(position) end

--- Collective. On rank 0 it returns the text of `sender`, which is `bytes` long.
---@param sender integer
---@param bytes integer
---@param text string
---@return string
function core.send_to_first(sender, bytes, text) end
