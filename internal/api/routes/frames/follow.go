package frames

import (
	"cmp"
	"context"

	"github.com/lastword-gateway/lastword/internal/delivery/frame"
	"github.com/lastword-gateway/lastword/internal/log/eventlog"
	"github.com/lastword-gateway/lastword/internal/session/conversation"
)

func parseFollow(request *frame.Request) (feedRunner, error) {
	limit := int(min(cmp.Or(request.Count("limit"), conversation.UsualPage), conversation.LargestPage))
	return func(ctx context.Context, f *chatFeed) error { return f.follow(ctx, limit) }, nil
}

// follow sends the conversation's last page after each change. While the client is slow, one page covers many.
func (f *chatFeed) follow(ctx context.Context, limit int) error {
	page, err := f.sendPage(ctx, limit, conversation.Page{})
	for err == nil && ctx.Err() == nil {
		var reached eventlog.Cursor
		for reached, err = range f.routes.Log.ChangesAfter(ctx, f.session, page.At) {
			if err == nil {
				page, err = f.sendPage(ctx, limit, page)
			}
			// A subscription that is behind the page would not notice if a failover lost the difference.
			if err != nil || reached != page.At {
				break
			}
		}
	}
	return err
}

// sendPage returns the outline of the page that it has sent. It builds none until the socket can take it.
func (f *chatFeed) sendPage(ctx context.Context, limit int, held conversation.Page) (page conversation.Page, err error) {
	if err := f.Viewer().Queue.WaitRoom(ctx, 0); err != nil {
		return page, err
	}
	err = f.routes.Log.Reader.Conversation(ctx, f.session, false, func(c *conversation.Conversation) (err error) {
		page, err = c.Page(conversation.PageQuery{Dialect: f.format.Dialect, Limit: limit, Held: held})
		return err
	})
	if err == nil {
		err = f.put(ctx, "conversation", page)
	}
	return page.Outline(), err
}
