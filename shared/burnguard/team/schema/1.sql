-- Money is in nanodollars, and days are UTC days by this server's clock.
-- Members can read the totals, and call `hello` and `sync`. Only the owner can write to the tables.

create schema if not exists burn;

create table burn.version (number integer not null);
insert into burn.version values (0);

create table burn.caps (
    period text not null check (period in ('day', 'month')),
    scope text not null check (scope in ('team', 'each', 'person')),
    person text not null check ((scope = 'person') = (person <> '')),
    nanos bigint not null check (nanos > 0),
    primary key (period, scope, person)
);

create table burn.machines (
    id text primary key check (id ~ '^[0-9a-f]{12}$'),
    person text not null,
    name text not null check (length(name) <= 255),
    -- Hashes of the user account on its computer, and of the state directory's path.
    account text not null check (length(account) <= 64),
    directory text not null check (length(directory) <= 64),
    -- The number and the random token of the last sync. They show when two copies of a journal use one id.
    number bigint not null default 0,
    token text not null default '' check (length(token) <= 64),
    last_heard timestamptz not null default now()
);
create index on burn.machines (person, account);

create table burn.spend (
    day date not null,
    tokens bigint not null check (tokens between 0 and 1e15),
    nanos bigint not null check (nanos between 0 and 1e15),
    assumed_nanos bigint not null check (assumed_nanos between 0 and 1e15),
    estimated_tokens bigint not null check (estimated_tokens between 0 and 1e15),
    estimated_nanos bigint not null check (estimated_nanos between 0 and 1e15),
    person text collate "C" not null,
    machine text collate "C" not null,
    project text collate "C" not null check (length(project) <= 255),
    host text collate "C" not null check (length(host) <= 255),
    model text collate "C" not null check (length(model) <= 255)
);
create index on burn.spend (machine, day);
create index on burn.spend (day);

-- What each machine has spent in a period, and what it may still spend without asking.
create table burn.leases (
    period text not null,
    starts date not null,
    machine text not null,
    person text not null,
    spent bigint not null,
    held bigint check (held >= 0),  -- Null while no cap for this kind of period applies to the machine.
    primary key (period, starts, machine)
);

-- The machine that was chosen to run `onWarn` or `onStop`, and the sync in which it was.
create table burn.alerts (
    period text not null,
    starts date not null,
    person text not null,
    cap bigint not null,
    verdict text not null,
    spent bigint not null,
    machine text not null,
    number bigint not null,
    primary key (period, starts, person, cap, verdict)
);

create view burn.periods as
select period, date_trunc(period, now() at time zone 'UTC')::date as starts
from (values ('day'), ('month')) as kinds (period);

create view burn.current_leases as
select leases.* from burn.periods join burn.leases using (period, starts);

create view burn.daily_spend as
select day, person, machine, project, host, model, tokens,
    nanos / 1e9 as usd,
    assumed_nanos / 1e9 as assumed_usd,
    estimated_tokens,
    estimated_nanos / 1e9 as estimated_usd
from burn.spend;

-- A row for the team, whose person is null, and one for each person who has synced in the period or has a cap.
create view burn.budgets as
with people as (
    select period, person, sum(spent) as spent, sum(held) as held
    from (
        select period, person, spent, held from burn.current_leases
        union all select period, person, 0, 0 from burn.caps where scope = 'person'
        union all select period, null, spent, held from burn.current_leases
        union all select period, null, 0, 0 from burn.periods
    ) as parts
    group by period, person
)
select period, starts, person,
    (
        select nanos / 1e9 from burn.caps
        where caps.period = people.period and (scope = 'team') = (people.person is null)
            and caps.person in ('', people.person)
        order by caps.person desc limit 1
    ) as cap_usd,
    spent / 1e9 as spent_usd,
    coalesce(held, 0) / 1e9 as leased_usd
from people join burn.periods using (period);

create view burn.machine_status as
select id as machine, name, machines.person, last_heard,
    coalesce(today.spent, 0) / 1e9 as day_usd,
    coalesce(this_month.spent, 0) / 1e9 as month_usd,
    coalesce(least(today.held, this_month.held), 0) / 1e9 as leased_usd
from burn.machines
left join burn.current_leases as today on today.machine = id and today.period = 'day'
left join burn.current_leases as this_month on this_month.machine = id and this_month.period = 'month';

-- Whether a sync may go on under this id. It may not if the id is another person's, or if another copy of the
-- journal has synced since this one did. A server that is behind the machine was restored from a backup.
create function burn.is_own(known burn.machines, number bigint, tokens text[]) returns boolean
language sql stable as $$
    select known.person = session_user and (known.number < number or known.token = any(tokens))
$$;

-- What a machine must know before it reports. It changes nothing.
create function burn.hello(machine text, number bigint, tokens text[], account text, directory text) returns jsonb
language sql security definer set search_path = pg_catalog, pg_temp as $$
    with others as (
        select machines.directory = hello.directory as is_earlier_self, last_heard from burn.machines
        where person = session_user and machines.account = hello.account and id <> hello.machine
            and last_heard > now() - interval '32 days'
    )
    select jsonb_build_object(
        'now', floor(extract(epoch from clock_timestamp()) * 1000)::bigint,
        'is_anothers', exists(select from burn.machines where id = hello.machine and person <> session_user),
        'is_taken', exists(
            select from burn.machines where id = hello.machine and not burn.is_own(machines, hello.number, tokens)
        ),
        'is_behind', coalesce((select machines.number from burn.machines where id = hello.machine), 0) < hello.number,
        'is_alone', not exists(select from others where not is_earlier_self),
        -- What came before this has been reported by another state directory that reads the same transcripts.
        'counts_from', floor(extract(epoch from greatest(
            date_trunc('month', now() at time zone 'UTC') at time zone 'UTC',
            (select max(last_heard) from others where is_earlier_self),
            (select now() - interval '1 minute' from others where not is_earlier_self limit 1)
        )) * 1000)::bigint
    )
$$;

-- Replace a machine's totals for one day. If less is measured than before, the difference stays, in a row of its own.
create function burn.store_day(reporter text, reported date, totals jsonb) returns void
language sql as $$
    with earlier as (
        delete from burn.spend where machine = reporter and day = reported returning tokens, nanos
    ), stored as (
        insert into burn.spend
        select reported, tokens, nanos, assumed_nanos, estimated_tokens, estimated_nanos,
            session_user, reporter, project, host, model
        from jsonb_populate_recordset(null::burn.spend, totals)
        returning tokens, nanos
    ), lowered as (
        select sum(tokens) as tokens, sum(nanos) as nanos
        from (select * from earlier union all select -tokens, -nanos from stored) as changes
    )
    insert into burn.spend
    select reported, greatest(tokens, 0), greatest(nanos, 0), 0, 0, 0, session_user, reporter, '', '', '(withdrawn)'
    from lowered where tokens > 0 or nanos > 0
$$;

-- Take a machine's totals, and answer with what it may still spend in each period that has a cap.
create function burn.sync(request jsonb) returns jsonb
language plpgsql security definer set search_path = pg_catalog, pg_temp set lock_timeout = '3s' as $$
declare
    me constant text := request->>'machine';
    confirmed constant bigint := request->'number';
    needed constant bigint := request->'needed';
    pace constant bigint := request->'pace';
    today constant date := (now() at time zone 'UTC')::date;
    known burn.machines;
    is_repeat boolean;
    span record;
    cap record;
    total bigint;
    room bigint;
    free bigint;
    first_size bigint;
    holders bigint;
    caps jsonb;
    leases jsonb := '[]';
begin
    insert into burn.machines (id, person, name, account, directory, token)
    values (me, session_user, '', request->>'account', request->>'directory', request->>'token')
    on conflict do nothing;
    select * into known from burn.machines where id = me for update;
    if not burn.is_own(known, confirmed, array(select jsonb_array_elements_text(request->'tokens'))) then
        raise insufficient_privilege using message = 'another person, or another copy of its journal, has this machine id';
    end if;
    is_repeat := known.number > 0 and known.token = request->>'token';
    update burn.machines
    set number = greatest(number, confirmed) + (not is_repeat)::int, token = request->>'token',
        name = request->>'name', last_heard = now()
    where id = me returning * into known;
    perform burn.store_day(me, key::date, value) from jsonb_each(request->'days') where key::date <= today + 1;

    perform from burn.version for update;  -- Leases are granted one at a time.
    for span in select * from burn.periods loop
        select coalesce(sum(nanos + assumed_nanos + estimated_nanos), 0) into total
        from burn.spend where machine = me and day >= span.starts;
        insert into burn.leases as lease values (span.period, span.starts, me, session_user, total, 0)
        on conflict (period, starts, machine) do update
        set spent = total, held = case when lease.held > 0 then greatest(0, lease.spent + lease.held - total) else 0 end
        returning held into room;

        free := null;
        caps := '[]';
        holders := 0;
        for cap in
            select applying.*, sums.*
            from (
                select '' as person, nanos from burn.caps where period = span.period and scope = 'team'
                union all (
                    select session_user::text, nanos from burn.caps
                    where period = span.period and scope <> 'team' and person in ('', session_user)
                    order by person desc limit 1
                )
            ) as applying, lateral (
                select sum(spent)::bigint as spent, sum(held)::bigint - room as held_by_others,
                    count(*) filter (where held > 0) as holding
                from burn.leases
                where period = span.period and starts = span.starts and applying.person in ('', person)
            ) as sums
        loop
            if free is null or cap.nanos - cap.spent - cap.held_by_others < free then
                free := greatest(0, cap.nanos - cap.spent - cap.held_by_others);
                holders := cap.holding;
            end if;
            caps := caps || jsonb_build_object('person', cap.person, 'nanos', cap.nanos, 'spent', cap.spent);
            insert into burn.alerts
            select span.period, span.starts, cap.person, cap.nanos, verdict, cap.spent, me, known.number
            from jsonb_array_elements_text(request->'alerts') as verdict
            where case verdict
                when 'WARN' then cap.spent >= cap.nanos * 0.8
                when 'STOP' then cap.spent + needed >= cap.nanos
            end
            on conflict do nothing;
        end loop;

        if free is null then
            room := null;
        elsif (request->'gives_back')::boolean then
            room := 0;
        elsif (request->'renews')::boolean and not is_repeat and free > needed then
            -- The first lease is 1% of what remains, from a cent to $2. Later ones follow the pace, up to a fair share.
            first_size := least(greatest(free / 100, 10000000), 2000000000);
            room := greatest(room, needed + first_size, least(pace, free / greatest(10, 2 * holders)));
        end if;
        room := least(room, free);
        update burn.leases set held = room where period = span.period and starts = span.starts and machine = me;
        if free is not null then
            leases := leases || jsonb_build_object(
                'period', span.period, 'starts', span.starts - date '1970-01-01',
                'room', room, 'unleased', free - room, 'caps', caps
            );
        end if;
    end loop;
    delete from burn.leases where period = 'day' and starts < today - 32;

    return jsonb_build_object('number', known.number, 'leases', leases, 'alerts', (
        select coalesce(jsonb_agg(to_jsonb(alerts) order by verdict desc), '[]')
        from burn.periods join burn.alerts using (period, starts) where machine = me and number > confirmed
    ));
end
$$;

-- Whoever may connect to this database is a member.
revoke all on all tables in schema burn from public;
revoke all on all functions in schema burn from public;
grant usage on schema burn to public;
grant select on burn.version, burn.caps, burn.spend, burn.daily_spend, burn.budgets, burn.machine_status to public;
grant execute on function burn.hello, burn.sync to public;
