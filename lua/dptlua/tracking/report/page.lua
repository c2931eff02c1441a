--- Lays out the report. It has no scripts and refers to no other file.
local confusion = require "dptlua.tracking.report.confusion"
local core = require "dptlua.core"
local curves = require "dptlua.tracking.report.curves"
local format = require "dptlua.format"
local html = require "dptlua.tracking.report.html"
local names = require "dptlua.tracking.names"
local options = require "dptlua.options"
local style = require "dptlua.tracking.report.style"

local page = {}

local MAX_EPOCH_ROWS = 500
local FIRST_COLUMNS = { "epoch", "step", "loss", "accuracy", "val_loss", "val_accuracy", "lr" }

local TEMPLATE = [[
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>%s</title>
<style>
%s</style>
</head>
<body>
<header><h1>%s</h1><p>%s</p></header>
%s</body>
</html>
]]

---@param value number
---@return string
local function percent(value)
   return options.is_finite(value) and ("%.2f%%"):format(100 * value) or html.number(value)
end

---@param seconds number
---@return string
local function duration(seconds)
   return seconds >= 60 and options.is_finite(seconds) and format.duration(seconds)
      or ("%.3g s"):format(seconds)
end

--- `sign` is 1 where more is better, and -1 where less is.
local HEADLINES = {
   { name = "val_accuracy", title = "Validation accuracy", show = percent, sign = 1 },
   { name = "val_loss", title = "Validation loss", show = html.number, sign = -1 },
   { name = "accuracy", title = "Training accuracy", show = percent, unless = "val_accuracy" },
   { name = "loss", title = "Training loss", show = html.number },
   { name = "images_per_second", title = "Images per second", show = html.number },
   { name = "epoch_seconds", title = "Last epoch's time", show = duration },
   { name = "peak_memory_mb", title = "Peak memory, MB", show = html.number },
}

---@param headline table
---@param history dpt.Record[]
---@return string
local function best_epoch(headline, history)
   local name, sign, best = headline.name, headline.sign, nil
   for _, record in ipairs(sign and #history > 1 and history or {}) do
      if
         options.is_finite(record[name]) and (not best or sign * record[name] > sign * best[name])
      then
         best = record
      end
   end
   local text = "<small>best %s<br>at epoch %s</small>"
   return best and text:format(headline.show(best[name]), html.number(best.epoch)) or ""
end

---@param summary table<string, any>
---@param history dpt.Record[]
---@return string
local function headlines(summary, history)
   local latest = setmetatable({}, {
      __index = function(_, name)
         return summary[name] or (history[#history] or {})[name]
      end,
   })
   return html.each(HEADLINES, function(headline)
      local value = latest[headline.name]
      if type(value) ~= "number" or headline.unless and latest[headline.unless] then
         return ""
      end
      local text = "<div><span>%s</span><b>%s</b>%s</div>\n"
      return text:format(headline.title, headline.show(value), best_epoch(headline, history))
   end)
end

---@param history dpt.Record[]
---@return string[]
local function epoch_columns(history)
   local present, columns = {}, {}
   for _, record in ipairs(history) do
      for name in pairs(record) do
         present[name] = true
      end
   end
   for _, name in ipairs(FIRST_COLUMNS) do
      columns[#columns + 1], present[name] = present[name] and name, nil
   end
   local others = options.sorted_keys(present)
   return table.move(others, 1, #others, #columns + 1, columns)
end

---@param history dpt.Record[]
---@return string
local function epoch_table(history)
   if #history == 0 then
      return ""
   end
   local shown = table.move(history, math.max(#history - MAX_EPOCH_ROWS + 1, 1), #history, 1, {})
   local columns = epoch_columns(shown)
   local head = html.each(columns, function(name)
      return "<th>" .. html.text(name) .. "</th>"
   end)
   local rows = html.each(shown, function(record)
      return "<tr>"
         .. html.each(columns, function(name)
            return "<td>" .. html.number(record[name]) .. "</td>"
         end)
         .. "</tr>\n"
   end)
   local note = ("<p>The last %d; history.npz has all.</p>"):format(#shown)
   return (#shown < #history and note or "")
      .. ('<div class="panel epochs"><table><tr>%s</tr>\n%s</table></div>'):format(head, rows)
end

---@param config table
---@return string
local function settings(config)
   local flat = names.of_settings(config)
   local rows = html.each(options.sorted_keys(flat), function(name)
      return ("<div><dt>%s</dt><dd>%s</dd></div>\n"):format(html.text(name), html.text(flat[name]))
   end)
   return rows ~= "" and '<dl class="panel">' .. rows .. "</dl>" or ""
end

---@param count integer
---@param noun string
---@return string
local function counted(count, noun)
   return ("%s %s%s"):format(html.number(count), noun, count == 1 and "" or "s")
end

---@param title string
---@param body string
---@return string
local function section(title, body)
   return body ~= "" and ("<section><h2>%s</h2>\n%s</section>\n"):format(title, body) or ""
end

---@param run dpt.TrackedRun
---@param state string such as "Finished"
---@param steps dpt.StepMeans
---@param results dpt.RunResults
---@return string
function page.render(run, state, steps, results)
   local history, matrix = results.history, results.confusion
   local last_step = math.max(steps.last_step, #history > 0 and history[#history].step or 0)
   local facts = {
      state,
      counted(#history, "epoch"),
      counted(results.summary.steps or last_step, "step"),
      counted(run.ranks, "rank"),
      os.date "%Y-%m-%d %H:%M %Z",
      "dptlua " .. core.version,
   }
   local body = ('<div class="headlines">%s</div>\n'):format(headlines(results.summary, history))
      .. ('<div class="charts">%s</div>\n'):format(curves.render(steps, history, last_step))
      .. section("Confusion matrix", matrix and confusion.render(matrix, results.classes) or "")
      .. section("Epochs", epoch_table(history))
      .. section("Settings", settings(run.config))
   local name = html.text(run.name)
   return TEMPLATE:format(name, style, name, table.concat(facts, " · "), body)
end

return page
