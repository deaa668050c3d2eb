package demo

import "time"

// repairExport is the script: one turn with streamed text and tool calls, a job
// that is cancelled, and a job that outlives the turn. It takes about 20 s.
func repairExport(a *agent) {
	const turn, toolTime = "turn-1", 900 * time.Millisecond

	a.emit("user.message", object{"text": "Last night's export to the warehouse failed. Can you find out why and run it again?"})
	a.emit("turn.started", object{"turn_id": turn})
	a.say("I'm a scripted agent, so this is all make-believe, but every word reaches you through the gateway. " +
		"Let me start with the logs.")

	search := a.begin("call-1", "search_logs", object{"service": "export", "level": "error"})
	a.wait(toolTime)
	search.complete(object{"matches": 1, "line": "02:14:07 orders: connection reset by peer"})
	a.say("The warehouse dropped the connection at 02:14, part of the way through the orders table. " +
		"Nothing is wrong with the data, so I'll start the export again in the background.")

	full := a.begin("call-2", "start_export", object{"tables": "all"})
	a.wait(toolTime)
	full.complete(object{"estimate": "50 minutes"}, "export-all")
	a.say("That would take about 50 minutes, and there is a quicker way: eleven of the twelve tables were " +
		"already copied when the link dropped. I'm cancelling the full export and running only what is missing.")
	a.finishJob("export-all", "cancelled", object{"reason": "replaced by a smaller export"})
	a.wait(toolTime)

	partial := a.begin("call-3", "start_export", object{"tables": "orders"})
	a.wait(toolTime)
	partial.complete(object{"estimate": "a few seconds"}, "export-orders")
	// A straggler from the cancelled job, which the gateway drops: final stays final.
	a.emit("background.updated", object{"outcomes": []object{{"job": "export-all", "status": "running"}}})
	a.say("The orders table is on its way. My turn ends here, but the job above is still pending. " +
		"Its outcome will reach you when it finishes, even if you reload or lose your connection first.")
	a.emit("turn.completed", object{"turn_id": turn})

	a.wait(4 * time.Second)
	a.finishJob("export-orders", "completed", object{"rows": 48210})
}
