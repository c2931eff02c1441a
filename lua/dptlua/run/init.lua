--- A run: what a training loop needs around it. It loads batches, keeps the ranks in step, logs,
--- validates, checkpoints and resumes.
local Console = require "dptlua.run.console"
local Epoch = require "dptlua.run.epoch"
local Split = require "dptlua.run.split"
local batches = require "dptlua.run.batches"
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local errors = require "dptlua.errors"
local evaluation = require "dptlua.evaluation"
local figures = require "dptlua.run.figures"
local format = require "dptlua.format"
local interactive = require "dptlua.interactive"
local loading = require "dptlua.loading"
local model_file = require "dptlua.model_file"
local options = require "dptlua.options"
local preemption = require "dptlua.run.preemption"
local replicas = require "dptlua.run.replicas"
local resume = require "dptlua.run.resume"
local scope = require "dptlua.scope"
local scores = require "dptlua.scores"
local start = require "dptlua.run.start"

--- The first fields are for scripts to read; the rest belong to the files of this folder.
---@class dpt.Run
---@field model dpt.Module
---@field optimizer dpt.Optimizer
---@field settings dpt.RunSettings
---@field history table<string, number>[] a record for each finished epoch
---@field folder string? its path; a dry run has none
---@field resumed_from string? the checkpoint's path
---@field stop_reason string?
---
---@field train dpt.Dataset
---@field role dpt.RunRole
---@field ranks integer in the whole job
---@field plan dpt.Plan
---@field loader dpt.Loader
---@field console dpt.Console
---@field files dpt.RunFolder? on rank 0
---@field journal dpt.Journal? on rank 0
---@field timeline table
---@field hooks dpt.Hooks
---@field throughput dpt.Throughput
---@field split dpt.Split
---@field checked_step integer? the latest at which the replicas were compared
---@field has_reconciled boolean?
---@field health dpt.Health
---@field signals table? closing it gives them back
---@field signal string? one that all ranks know of, and where it was caught
---@field facts dpt.ModelFacts to be saved with the model
---@field results table<string, number> the latest means
---@field confusion integer[][]? of the latest validation
---@field request dpt.CheckpointRequest? for the next moment at which one can be written
---@field first dpt.Adjustments as they were before the script could change them
---@field reentry table? what a resume has yet to put back
---@field saved_step integer that of the latest checkpoint
---@field owes_step_end boolean? a loop was left before its step was announced
---@field step_offset integer the run's steps less the optimizer's
---@field epoch dpt.Epoch? the one in progress
---@field record table? of the step in progress
---@field in_batch boolean?
---@field step_began number
---@field step_images integer
---@field steps_until_read integer
---@field between_validation_batches function?
---@field is_closed boolean?
local Run = { __name = "run" }

---@param run dpt.Run
---@param method string
local function check_open(run, method)
   if run.is_closed then
      errors.raise("%s: the run has ended", method)
   end
end

--- The updates made in all, those before a resume included.
---@return integer
function Run:step()
   return self.optimizer.steps + self.step_offset
end

--- Lets the callbacks add to an epoch's record. If one fails, the epoch's work is saved first.
---@param run dpt.Run
---@param record table<string, any>
local function announce_epoch(run, record)
   local _ <close> = scope.on_exit(function(_, failure)
      if failure ~= nil and not run.settings.no_checkpoint then
         run.history[#run.history] = nil
         pcall(resume.save, run, {})
      end
   end)
   run.history[record.epoch] = record
   run.hooks:end_epoch(run, record)
end

--- An epoch that --steps has cut short is only reported, and is left for a resumed run to finish.
---@param run dpt.Run
local function end_epoch(run)
   local epoch = run.epoch
   if not epoch or epoch.is_resumed then
      return
   end
   batches.settle(run)
   batches.report(run)
   local means, seconds = epoch.meter:means(), dist.broadcast(core.clock() - epoch.began)
   run.console:line(
      "Epoch %d/%d  %s  %s",
      epoch.number,
      run.settings.epochs,
      format.duration(seconds),
      Console.metrics(means) .. "  " .. Console.metrics(epoch.validation, { val_count = true })
   )
   run.results = options.merge({}, means, epoch.validation)
   if batches.is_paused(run) then
      batches.save_if_asked(run)
      run.epoch = nil
      return
   end
   local record = options.merge({
      step = run:step(),
      epoch = epoch.number,
      lr = epoch.lr,
      epoch_seconds = seconds,
      images_per_second = dist.broadcast(epoch.images / math.max(epoch.step_seconds, 1e-9)),
   }, run.results)
   batches.skip_rest(run)
   -- Each rank's statistics would differ from a checkpoint's, and count once a layer is frozen.
   replicas.share_buffers(run.model)
   announce_epoch(run, record)
   run.epoch = nil
   if run.journal then
      run.journal:add_epoch(record, run.history)
   end
   batches.save_if_asked(run)
end

--- Iterates over the epochs that are left, numbered from 1.
---@return fun(): integer?
function Run:epochs()
   check_open(self, "epochs")
   return function()
      end_epoch(self)
      resume.reenter(self, "epochs")
      local number = #self.history + 1
      if batches.is_paused(self) or number > self.settings.epochs then
         return nil
      elseif self.epoch then
         self.epoch.is_resumed = false
      elseif self.stop_reason then
         return nil
      else
         batches.obey_signal(self)
         self.epoch = Epoch.new(number)
         self.hooks:call("on_epoch_begin", self, number)
      end
      return number
   end
end

--- Iterates over this rank's share of the epoch's batches.
---@return fun(): dpt.Tensor, dpt.Tensor
---@return nil, nil, table
function Run:batches()
   check_open(self, "batches")
   if not self.epoch or self.epoch.is_resumed then
      errors.raise "run:batches() belongs inside a loop over run:epochs()"
   elseif self.epoch.is_used_up then
      errors.raise "run:batches() has already been through this epoch"
   end
   batches.settle(self)
   resume.reenter(self, "batches")
   return batches.iterate(self)
end

--- Records means over this rank's share of the batch in hand.
---@param values table<string, number|dpt.Tensor>
function Run:log(values)
   check_open(self, "log")
   if not self.in_batch then
      errors.raise "run:log belongs inside a loop over run:batches()"
   end
   for name, value in pairs(options.check("run:log: the argument", values, "table")) do
      if type(name) ~= "string" or batches.OWN_FIELDS[name] then
         local taken = table.concat(options.sorted_keys(batches.OWN_FIELDS), ", ")
         errors.raise("run:log: a value needs a name other than %s", taken)
      end
      self.epoch.meter:add(name, value)
   end
end

--- Sends rank 0's numbers to TensorBoard and W&B under their own tags, at the present step.
---@param values table<string, number>
function Run:track(values)
   check_open(self, "track")
   for tag, value in pairs(options.check("run:track: the argument", values, "table")) do
      if type(tag) ~= "string" or type(value) ~= "number" then
         errors.raise("run:track takes numbers by name, not %s", core.describe(value))
      end
   end
   if self.journal then
      self.journal:add_scalars(self:step(), values)
   end
end

--- Prints a line on rank 0 alone, and adds it to out.log.
---@param text string
function Run:print(text)
   self.console:line("%s", options.check("run:print: the text", text, "string"))
end

--- A signal does not wait for a long validation, which a resumed run does again.
---@param run dpt.Run
---@return fun(have_met: boolean)
local function between_validation_batches(run)
   return run.between_validation_batches
      or function(have_met)
         if have_met and run.signals then
            preemption.poll(run, 0)
            batches.obey_signal(run)
         end
      end
end

--- Scores the model on each sample once. Returns nil without a dataset, or once --steps has stopped
--- the run.
---@param dataset dpt.Dataset?
---@param given dpt.ScoreOptions?
---@return table<string, number>? results `val_loss`, `val_count` and `val_` with each metric's name
function Run:validate(dataset, given)
   check_open(self, "validate")
   local chosen = scores.read("run:validate", options.read("run:validate", given, scores.RULES))
   if dataset == nil then
      return nil
   end
   options.check("run:validate: the data", dataset, loading.DATASET)
   self.facts.preprocessing, self.facts.scores = dataset:preprocessing(), chosen.description
   batches.settle(self)
   if batches.is_paused(self) then
      return nil
   end
   self.health:review()
   local began, results = core.clock(), {}
   local _ <close> = scope.switch(core.set_excuse, "validation")
   local _ <close> = self.split:pause()
   self.hooks:call("on_validation_begin", self)
   do
      local _ <close> = self.timeline:span "validation"
      replicas.share_buffers(self.model)
      local means, confusion = evaluation.score(
         self.model,
         dataset,
         chosen,
         self.settings,
         self.console,
         between_validation_batches(self)
      )
      for name, value in pairs(means) do
         results["val_" .. name] = value
      end
      self.confusion = confusion
   end
   local is_in_epoch = self.epoch and not self.epoch.is_resumed
   options.merge(is_in_epoch and self.epoch.validation or self.results, results)
   self.hooks:call("on_validation_end", self, results)
   self.step_began = self.step_began + core.clock() - began
   return results
end

--- Ends the training after the step in hand; the epoch is still validated. Every rank must call it.
---@param reason string?
function Run:stop(reason)
   check_open(self, "stop")
   reason = options.check("run:stop: the reason", reason or "the script asked for it", "string")
   core.barrier "run:stop"
   if not self.stop_reason then
      self.stop_reason = reason
      self.console:line("Stopping at step %d, since %s", self:step(), reason)
   end
end

--- Asks for a checkpoint, which is written when the step or epoch in progress ends. Every rank must
--- call it.
---@param given dpt.CheckpointRequest?
function Run:checkpoint(given)
   check_open(self, "checkpoint")
   local request =
      options.read("run:checkpoint", given, { keep = { "count" }, best = { "boolean" } })
   core.barrier "run:checkpoint"
   self.request = options.merge(self.request or {}, request)
   if not self.epoch and not batches.is_paused(self) then
      batches.save_if_asked(self)
   end
end

--- Stops the loader and lets go of the folder. It saves nothing.
---@param failure any the error that is passing through, if any
function Run:close(failure)
   if not self.is_closed then
      self.is_closed = true
      self.console:close(failure)
      for _, name in ipairs { "loader", "timeline", "journal", "files", "health", "signals" } do
         local part = self[name] --[[@as table?]]
         if part then
            part:close()
         end
      end
   end
end

--- Writes the model, the summary and the report, and ends the run.
---@return table<string, number> summary
function Run:finish()
   check_open(self, "finish")
   local _ <close> = self
   end_epoch(self)
   replicas.share_buffers(self.model)
   if not self.settings.no_checkpoint and self:step() > self.saved_step then
      self.request = {}
      batches.save_if_asked(self)
   end
   replicas.check(self)
   local _ <close> = scope.switch(core.set_excuse, "its files")
   local summary = figures.summarize(self)
   local verdict = Split.judge(self.role.times or self.split:gather(), summary)
   local profile = self.timeline:finish(self.journal and self.folder .. "/trace.json")
   if profile then
      self:print(profile)
   end
   if self.throughput.steps > 0 then
      self:print(figures.describe_speed(self, summary))
      self:print(verdict)
   end
   self.hooks:call("on_train_end", self, summary)
   model_file.attach(self.model, self.facts)
   resume.note_finished(self)
   if self.journal then
      model_file.save(self.model, self.folder .. "/model.h5", self.facts)
      self.journal:finish(self, summary)
      self.console:line("Saved %s/model.h5", self.folder)
   end
   if self.settings.interactive then
      interactive.request {
         model = self.model,
         optimizer = self.optimizer,
         history = self.history,
         summary = summary,
      }
   end
   dist.barrier()
   return summary
end

options.guard_methods(Run, "run", function(value)
   return getmetatable(value) == Run
end)
Run.__index, Run.__close = Run, Run.close

--- Collective. Builds the model for the data, binds the optimizer, opens the run's folder, and
--- resumes from a checkpoint if there is one.
---@param given dpt.RunOptions
---@param role dpt.RunRole? private to the library
---@return dpt.Run
return function(given, role)
   return start(given, Run, role or {})
end
