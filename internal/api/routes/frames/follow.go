package frames

import (
	"cmp"
	"context"

	"github.com/lastword-gateway/lastword/internal/delivery/frame"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
)

func parseFollow(request *frame.Request) (feedRunner, error) {
	limit := int(min(cmp.Or(request.Count("limit"), conversation.UsualPage), conversation.LargestPage))
	return func(ctx context.Context, f *chatFeed) error { return f.follow(ctx, limit) }, nil
}

// follow sends the conversation's last page after each change. While the client is slow, changes
// pile up in the subscription, and one page then covers many.
func (f *chatFeed) follow(ctx context.Context, limit int) error {
	var page conversation.Page
	sent := false
	for change, err := range f.routes.Log.Changes(ctx, f.session) {
		if err != nil {
			return err
		}
		if sent && !change.Reset && change.Seq <= page.Seq {
			continue
		}
		// A page is not built until the socket can take it.
		if err := f.Viewer().Queue.WaitRoom(ctx, 0); err != nil {
			return err
		}
		last := page
		err := f.routes.Log.Reader.Conversation(ctx, f.session, false, func(c *conversation.Conversation) (err error) {
			page, err = c.Page(conversation.PageQuery{Dialect: f.format.Dialect, Limit: limit, Held: last})
			return err
		})
		if err == nil {
			err = f.put(ctx, "conversation", page)
		}
		if err != nil {
			return err
		}
		page, sent = page.Outline(), true
	}
	return nil
}
