package check

import "slices"

// Tally counts one kind of activity.
type Tally struct {
	Done int
	// InOutage were under way while a node or the store had a fault.
	InOutage int
}

// Activity counts what the devices, the backends and the neighbour got done, by kind. It needs
// no final log, so a run can ask it whether to go on.
func (r *Record) Activity() map[string]Tally {
	tallies := map[string]Tally{}
	count := func(kind string, span Span) {
		tally := tallies[kind]
		if tally.Done++; slices.ContainsFunc(r.Outages, span.overlaps) {
			tally.InOutage++
		}
		tallies[kind] = tally
	}
	for _, chat := range r.Chats {
		// A request that asks for an answer is under way until it has had it.
		answered := map[string]int64{}
		for _, c := range chat.Calls {
			if answered[c.Request] = c.Span.To; c.Finished {
				count(AnswerKind(chat.Framework, c.Pushed), c.Span)
			}
		}
		for _, request := range chat.Requests {
			if !request.Taken {
				continue
			}
			span := Span{request.Began, max(request.Span.To, answered[request.Key])}
			count("request: "+string(request.Action), span)
			if request.Queued {
				count("request: queued", span)
			}
			if request.Tries > 1 {
				count("request: repeated", span)
			}
		}
	}
	for _, attempt := range r.Neighbour.Attempts {
		count("neighbour: "+attempt.Kind, attempt.Span)
	}
	for _, f := range r.Neighbour.Frames {
		count("neighbour: frame", Span{f.Span.To, f.Span.To})
	}
	return tallies
}

// AnswerKind names a way of answering, as Activity does.
func AnswerKind(framework, pushed bool) string {
	format, way := "native", "relayed"
	if framework {
		format = "AI SDK"
	}
	if pushed {
		way = "pushed"
	}
	return "answer: " + format + ", " + way
}
