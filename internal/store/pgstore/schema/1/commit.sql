-- claim_session locks a session's row, and returns it if a commit may be applied, or else null. A session that
-- has expired, or that the commit erases, is emptied but keeps its row: a full disk may have no room for a new one.
create function lastword.claim_session(_id bytea, prev bytea, writer bytea, reserves boolean, erases boolean)
returns lastword.sessions language plpgsql as $$
declare
  s lastword.sessions;
  live boolean;
begin
  select * into s from lastword.sessions where id = _id for update;
  live = coalesce(s.expires > now(), false);
  if live and s.reserved_for <> writer and s.reserved_until > clock_timestamp() then
    return null;
  elsif prev <> (case when live then s.version else '' end) then
    if live and reserves then
      update lastword.sessions set reserved_for = writer, reserved_until = clock_timestamp() + interval '100 ms' where id = _id;
    end if;
    return null;
  elsif live and not erases then
    return s;
  elsif s.key is not null then
    perform lastword.empty_session(s);
    select ''::bytea, ''::bytea, ''::bytea, null, false, null into s.tail_end, s.keys_end, s.label, s.active, s.unsettled, s.seal;
    return s;
  end if;
  insert into lastword.sessions (id, version, expires, sweep_at) values (_id, '', 'infinity', 'infinity')
  on conflict do nothing returning * into s;
  return s;
end $$;

-- journal_end returns what a session's row holds of a journal's newest bytes. Too many become a piece instead,
-- which keeps the row well below the size at which it is TOASTed.
create function lastword.journal_end(newest bytea) returns bytea language sql immutable as $$
  select case when length(newest) <= 448 then newest else ''::bytea end
$$;

-- clear_journal removes a journal's pieces if clears is true. It returns what is left of the journal's end.
create function lastword.clear_journal(_key bigint, _journal "char", old_end bytea, clears boolean)
returns bytea language plpgsql as $$
begin
  if not clears then
    return old_end;
  end if;
  delete from lastword.journals where session = _key and journal = _journal;
  return '';
end $$;

-- commit_sessions applies a batch of commits, and returns whether each was stored. batch.go builds
-- the arguments. The commits are of different sessions, in the order of their ids. Every node
-- locks in that order, and all other rows are written under their session's lock, so batches cannot deadlock.
--
-- Plans are kept for the life of a connection. Without the settings, one that was made while a
-- table was small would go on scanning it.
create function lastword.commit_sessions(
  writer bytea, settled_before timestamptz,
  -- One element for each commit. The flags are: e erases, r reserves a retry, t clears the tail,
  -- k clears the keys, x leaves no session.
  ids bytea[], prevs bytea[], versions bytea[], flags text[], expiries timestamptz[], heads bytea[], hot_states bytea[],
  states bytea[], tails bytea[], retry_keys bytea[], dues timestamptz[], notices bytea[],
  actives timestamptz[], labels bytea[],
  -- In each further group, the first array has the numbers of the commits, from 1.
  -- A block without data trims its lane.
  block_commits int[], block_lanes smallint[], block_lasts bigint[], block_data bytea[],
  record_commits int[], record_names bytea[], record_values bytea[],
  fired_commits int[], fired_tags bytea[]
) returns boolean[] language plpgsql
set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan set lock_timeout = '250ms' as $$
declare
  seal_bytes constant int = 64;
  stored boolean[] = array_fill(false, array[cardinality(ids)]);
  keys bigint[] = array_fill(null::bigint, array[cardinality(ids)]);
  _key bigint;
  _tail bytea;
  _keys bytea;
  _expires timestamptz;
  state bytea;
  s lastword.sessions;
  sent bytea;
begin
  for i in 1 .. cardinality(ids) loop
    _key = null;
    _expires = expiries[i];
    state = states[i];
    if flags[i] = '' then
      -- Most commits need only this statement. The join is how it returns the journals' ends as they were.
      update lastword.sessions live
      set version = versions[i], head = heads[i], hot_state = hot_states[i], expires = _expires,
        tail_end = lastword.journal_end(live.tail_end || tails[i]), keys_end = lastword.journal_end(live.keys_end || retry_keys[i]),
        active = coalesce(actives[i], live.active), label = coalesce(labels[i], live.label)
      from lastword.sessions was
      where live.id = ids[i] and live.version = prevs[i] and was.ctid = live.ctid
        and live.expires > now() and live.sweep_at <= _expires and live.reserved_for is null and live.unsettled
      returning live.key, was.tail_end || tails[i], was.keys_end || retry_keys[i] into _key, _tail, _keys;
    end if;
    if _key is null then
      s = lastword.claim_session(ids[i], prevs[i], writer, strpos(flags[i], 'r') > 0, strpos(flags[i], 'e') > 0);
      continue when s.key is null;
      if strpos(flags[i], 'x') > 0 then
        delete from lastword.sessions where id = s.id;
        stored[i] = true;
        continue;
      end if;
      _key = s.key;
      if strpos(flags[i], 'e') > 0 and length(state) <= seal_bytes then
        s.seal = state;
        state = null;
      end if;
      s = lastword.relist(s, actives[i], labels[i], settled_before);
      _tail = lastword.clear_journal(_key, 't', s.tail_end, strpos(flags[i], 't') > 0) || tails[i];
      _keys = lastword.clear_journal(_key, 'k', s.keys_end, strpos(flags[i], 'k') > 0) || retry_keys[i];
      update lastword.sessions
      set version = versions[i], head = heads[i], hot_state = hot_states[i], expires = _expires, sweep_at = least(sweep_at, _expires),
        tail_end = lastword.journal_end(_tail), keys_end = lastword.journal_end(_keys), reserved_for = null, reserved_until = null,
        active = s.active, label = s.label, unsettled = s.unsettled, seal = s.seal
      where id = ids[i];
    end if;
    if lastword.journal_end(_tail) <> _tail then
      insert into lastword.journals (session, journal, data) values (_key, 't', _tail);
    end if;
    if lastword.journal_end(_keys) <> _keys then
      insert into lastword.journals (session, journal, data) values (_key, 'k', _keys);
    end if;
    stored[i] = true;
    keys[i] = _key;
    if state is not null then
      insert into lastword.states values (_key, state) on conflict (session) do update set data = excluded.data;
    end if;
    if dues[i] is not null then
      insert into lastword.deadlines (session, tag, due) values (ids[i], versions[i], dues[i]);
    end if;
  end loop;

  for i in 1 .. cardinality(block_commits) loop
    _key = keys[block_commits[i]];
    continue when _key is null;
    if block_data[i] is null then
      delete from lastword.blocks where session = _key and lane = block_lanes[i] and last <= block_lasts[i];
    else
      insert into lastword.blocks (session, lane, last, data) values (_key, block_lanes[i], block_lasts[i], block_data[i])
      on conflict (session, lane, last) do update set data = excluded.data;
    end if;
  end loop;
  for i in 1 .. cardinality(record_commits) loop
    _key = keys[record_commits[i]];
    continue when _key is null;
    if record_values[i] is null then
      delete from lastword.records where session = _key and name = record_names[i];
    else
      insert into lastword.records values (_key, record_names[i], record_values[i])
      on conflict (session, name) do update set value = excluded.value;
    end if;
  end loop;
  for i in 1 .. cardinality(fired_commits) loop
    continue when not stored[fired_commits[i]];
    delete from lastword.deadlines where session = ids[fired_commits[i]] and tag = fired_tags[i];
  end loop;

  select string_agg(c.notice, '') into sent from unnest(stored, notices) c (stored, notice) where c.stored;
  if length(sent) > 0 then
    perform lastword.notify(sent);
  end if;
  return stored;
end $$;
