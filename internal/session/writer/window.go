package writer

import "time"

// UntilWindowEnds is how much longer deltas may be held, and 0 if there is no window. All sessions'
// windows end together, so that their commits share one call of the store.
func (w *Writer) UntilWindowEnds() time.Duration {
	window := w.opts.DeltaWindow
	if window == 0 {
		return 0
	}
	return window - time.Duration(time.Now().UnixNano())%window
}

// windowEnd returns a channel that is closed when the present window ends. All streams share its timer.
// It is nil if there is no window.
func (w *Writer) windowEnd() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.window == nil && w.opts.DeltaWindow > 0 {
		w.window = make(chan struct{})
		time.AfterFunc(w.UntilWindowEnds(), w.endWindow)
	}
	return w.window
}

func (w *Writer) endWindow() {
	w.mu.Lock()
	ended := w.window
	w.window = nil
	w.mu.Unlock()
	close(ended)
}
