import { Module, ValidationPipe } from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { BankController } from './bank.controller.js';
import { BankService } from './bank.service.js';
import { CustomersController } from './customers.controller.js';
import { ShopDatabase } from './database.js';
import { ExchangesService } from './exchanges.service.js';
import { HelpController } from './help.controller.js';
import { OrdersController } from './orders.controller.js';
import { ParcelsController } from './parcels.controller.js';
import { QuestionsService } from './questions.service.js';
import { RefundsService } from './refunds.service.js';
import { StaffService } from './staff.service.js';
import { TicketsService } from './tickets.service.js';
import { WeatherService } from './weather.service.js';

@Module({
  controllers: [CustomersController, OrdersController, ParcelsController, HelpController, BankController],
  providers: [
    ShopDatabase,
    StaffService,
    WeatherService,
    RefundsService,
    BankService,
    ExchangesService,
    QuestionsService,
    TicketsService,
    { provide: APP_PIPE, useValue: new ValidationPipe({ transform: true, whitelist: true }) },
  ],
  exports: [StaffService],
})
export class ShopModule {}
